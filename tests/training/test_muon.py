import copy

import pytest

torch = pytest.importorskip("torch")

from streamvem.training.muon import Muon  # noqa: E402


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_it_steps_as_pytorchs_does_and_takes_over_its_state(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], 0.1, adjust_lr_fn="match_rms_adamw")
    for step in range(6):
        ours.grad = theirs.grad = torch.randn(shape)
        if step == 3:
            optimisers[0].load_state_dict(copy.deepcopy(optimisers[1].state_dict()))
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
