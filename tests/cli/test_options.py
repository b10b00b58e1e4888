import pytest
import typer

from aeke.cli.main import app

COMMANDS = typer.main.get_command(app).commands
OPTIONS = [
    pytest.param(name, option, id=f"{name} {option.opts[0]}")
    for name, command in COMMANDS.items()
    for option in command.params
    if option.param_type_name == "option" and (option.secondary_opts or not option.is_flag)
]


@pytest.mark.parametrize(("name", "option"), OPTIONS)
def test_a_repeated_option_keeps_every_value_or_is_refused(cli, name, option):
    flag = option.opts[0]
    arguments = [flag, *option.secondary_opts] if option.is_flag else [flag, "1", f"{flag}=2"]
    if option.multiple:
        context = COMMANDS[name].make_context(name, arguments, resilient_parsing=True)
        assert list(context.params[option.name]) == ["1", "2"]
    else:
        result = cli(name, *arguments)
        assert result.code == 2
        assert flag in result.err
        assert "was given 2 times" in result.err


def test_a_repeated_flag_and_a_value_that_looks_like_an_option_are_accepted():
    arguments = ["work", "--json", "--json", "--head", "--head", "--relation", "r"]
    context = COMMANDS["predict"].make_context("predict", arguments)
    assert (context.params["json"], context.params["head"]) == (True, "--head")
