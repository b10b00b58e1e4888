import re

import pytest

import aeke
from aeke.workflows.entry_points import convert_options_to_keywords


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Use --on-bad-row skip to go on.", "Use `on_bad_row='skip'` to go on."),
        ("Give --columns head,relation,tail.", "Give `columns='head,relation,tail'`."),
        ("Give --columns relation=. Or not.", "Give `columns='relation='`. Or not."),
        ("it (--columns confidence= keeps it)", "it (`columns='confidence='` keeps it)"),
        ("as in --columns 'head=first name'.", "as in `columns='head=first name'`."),
        ("""--columns 'head=it'"'"'s' fits""", """`columns='head=it'"'"'s'` fits"""),
        ("--columns has text=a, but", "`columns` has text=a, but"),
        (
            "AEKE's --no-detector, or --epochs 0, isn't",
            "AEKE's `detector=False`, or `epochs=0`, isn't",
        ),
        ("`--drop settings` restores them", "`drop='settings'` restores them"),
    ],
)
def test_an_option_becomes_a_keyword(message, expected):
    assert convert_options_to_keywords(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Run `aeke train work --model complex`.",
        "g.csv:2: 2 columns: 'ls --all , b'.",
        "old --copy.csv: no such file.",
        "graph --old copy.tsv: no such file.",
        "python -m pip install --no-deps --target x",
        "Give spark-submit `--packages org.apache:aws`.",
    ],
)
def test_commands_and_the_users_text_are_unchanged(message):
    assert convert_options_to_keywords(message) == message


def test_each_interface_gets_a_remedy_that_works_in_it(tmp_path, cli):
    file = tmp_path / "g.csv"
    file.write_text("who,verb,whom\n" + "".join(f"n{n},r{n % 2},n{n + 1}\n" for n in range(60)))
    with pytest.raises(aeke.InputError) as error:
        aeke.estimate(file, tmp_path / "work")
    assert "--" not in str(error.value).removeprefix(str(file))
    columns = re.findall(r"`columns='(.*?)'`", str(error.value))[0]
    assert aeke.estimate(file, tmp_path / "work", columns=columns).size.triples == 60
    assert f"--columns {columns}" in cli("audit", file, "--out", tmp_path / "work", "--dry-run").err
