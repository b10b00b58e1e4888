import pytest
import torch

from aeke.training.adagrad import AdagradTable


@pytest.mark.parametrize("method", ["update_rows", "update_repeated_rows"])
def test_a_row_wise_step_divides_by_the_root_mean_square_of_the_row(method):
    table = AdagradTable(torch.ones(3, 2), 10.0, row_wise=True)
    getattr(table, method)(torch.tensor([2]), torch.tensor([[1.0, 7.0]]), 0.5)  # its RMS is 5
    torch.testing.assert_close(table.weights, torch.tensor([[1.0, 1], [1, 1], [0, -6]]))
    torch.testing.assert_close(table.squares, torch.tensor([[0.0], [0], [25]]))


def test_a_step_on_all_rows_leaves_those_with_zero_gradient_unchanged():
    table = AdagradTable(torch.ones(2, 2), 10.0, row_wise=True)
    table.update_all_rows(torch.tensor([[0.0, 0.0], [1.0, 7.0]]), torch.tensor(0.5))
    torch.testing.assert_close(table.weights, torch.tensor([[1.0, 1], [0, -6]]))
    torch.testing.assert_close(table.squares, torch.tensor([[0.0], [25]]))


def test_clipping_keeps_the_updated_rows_in_the_unit_ball():
    weights = torch.tensor([[0.0, 0.0], [3.0, 4.0], [0.6, 0.8]])
    table = AdagradTable(weights, 0.5, row_wise=True, clips_norm=True)
    table.update_rows(torch.tensor([0, 2]), torch.tensor([[1.0, 7.0], [-3.0, -4.0]]))
    torch.testing.assert_close(weights, torch.tensor([[-0.1, -0.7], [3.0, 4.0], [0.6, 0.8]]))


@pytest.mark.parametrize(
    ("method", "indices"),
    [("update_rows", [4, 0, 2]), ("update_repeated_rows", [4, 0, 4, 2, 0, 4])],
)
def test_elementwise_steps_match_torch_s_adagrad(method, indices):
    torch.manual_seed(0)
    expected, indices = torch.randn(5, 3), torch.tensor(indices)
    table = AdagradTable(expected.clone(), 0.1, row_wise=False)
    optimiser = torch.optim.Adagrad([expected], 0.1, eps=1e-6)
    for gradients in torch.randn(3, len(indices), 3):
        getattr(table, method)(indices, gradients)
        expected.grad = torch.zeros(5, 3).index_add(0, indices, gradients)
        optimiser.step()
    torch.testing.assert_close(table.weights, expected)
