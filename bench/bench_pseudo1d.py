"""The pseudo-1d learners of the theorems: speed, and how regret scales."""

import numpy as np
import pytest
from native import absolute
from peers import Cbzo, numba_kernel_weights, numpy_kernel_weights

import bcofast as bco

CONSTANTS = {"loss_bound": 2, "lipschitz": 1}


def problem(dim, rounds, seed=0):
    """Unit contexts, and the targets that hidden weights of length 0.7 give them."""
    random = np.random.default_rng(seed)
    contexts = random.standard_normal((rounds, dim))
    contexts /= np.linalg.norm(contexts, axis=1, keepdims=True)
    hidden = random.standard_normal(dim)
    return contexts, contexts @ hidden * 0.7 / np.linalg.norm(hidden)


def unit_ball(dim):
    return bco.Ball(np.zeros(dim), 1)


@pytest.mark.parametrize(("dim", "particles"), [(2, 256), (2, 1024), (3, 4096), (10, 1024)])
@pytest.mark.parametrize("peer", ["Numba loop", "NumPy"])
def test_kernel_round(race, peer, dim, particles):
    rounds = 5_000_000 // particles
    contexts, targets = problem(dim, rounds)
    cloud = np.ascontiguousarray(unit_ball(dim).sample(particles, rng=0).T)

    learner = bco.KernelizedEXP3(
        unit_ball(dim), horizon=8 * rounds, particles=particles, **CONSTANTS
    )
    generator = np.random.Generator(np.random.SFC64(0))
    loop = numba_kernel_weights if peer == "Numba loop" else numpy_kernel_weights
    race(
        f"KernelizedEXP3, run, d={dim}, {particles} particles",
        lambda: bco.run(learner, absolute, rounds, contexts=contexts, data=targets),
        peer,
        lambda: loop(generator, cloud, contexts, targets, learner.epsilon, learner.eta),
        rounds,
        target=2 if peer == "Numba loop" else 10,
    )


@pytest.mark.parametrize("dim", [10, 100])
def test_ogd_ask_and_tell(race, dim):
    rounds = 20_000
    contexts, targets = problem(dim, rounds)
    ours, peer = bco.Pseudo1dOGD(unit_ball(dim), horizon=rounds, **CONSTANTS), Cbzo()
    lines = [peer.encode(context) for context in contexts[:2_000]]

    def player(learner, inputs):
        pairs = list(zip(inputs, targets.tolist(), strict=False))

        def play():
            for context, target in pairs:
                learner.tell(abs(learner.ask(context) - target))

        return play

    race(
        f"Pseudo1dOGD, ask and tell, d={dim}",
        player(ours, contexts),
        "VW --cbzo",
        player(peer, lines),
        rounds,
        peer_per=len(lines),
        target=50 if dim == 10 else None,
    )


@pytest.mark.parametrize("dim", [10, 100, 1000, 10_000])
def test_ogd_run_beside_reading_the_contexts(race, dim):
    rounds = 30_000_000 // dim
    contexts, targets = problem(dim, rounds)
    learner = bco.Pseudo1dOGD(unit_ball(dim), horizon=rounds, **CONSTANTS)
    race(
        f"Pseudo1dOGD, run, d={dim}",
        lambda: bco.run(learner, absolute, rounds, contexts=contexts, data=targets),
        "contexts.sum()",
        contexts.sum,
        rounds,
    )


@pytest.mark.parametrize("rank", [10, None], ids=["rank 10", "full rank"])
def test_regret_against_dimension(note, rank):
    """With contexts in one 10-dimensional subspace, the problem is equally hard at every d."""
    rounds, seeds = 100_000, range(3)
    for dim in (10, 100, 1000) if rank else (100, 1000):
        careful, general = [], []
        for seed in seeds:
            inner, targets = problem(rank or dim, rounds, seed)
            turn = np.linalg.qr(np.random.default_rng(seed).standard_normal((dim, rank or dim)))[0]
            contexts = inner @ turn.T
            learner = bco.Pseudo1dOGD(unit_ball(dim), horizon=rounds, rng=seed, **CONSTANTS)
            careful.append(bco.run(learner, absolute, rounds, contexts=contexts, data=targets))
            learner = bco.BGD(unit_ball(dim), horizon=rounds, rng=seed, **CONSTANTS)
            general.append(bco.run(learner, miss(contexts, targets), rounds))
        ours, theirs = (np.mean([run.total_loss for run in runs]) for runs in (careful, general))
        note(f"Regret, d={dim}, rank {rank or dim}: Pseudo1dOGD {ours:,.0f}, BGD {theirs:,.0f}")


def miss(contexts, targets):
    return lambda t, w: abs(contexts[t] @ w - targets[t])


@pytest.mark.parametrize("variance_reduced", [False, True])
@pytest.mark.parametrize("dim", [2, 10])
def test_kernel_regret_against_horizon(note, dim, variance_reduced):
    def mean_regret(rounds, seed):
        contexts, targets = problem(dim, rounds, seed)
        learner = bco.KernelizedEXP3(
            unit_ball(dim), horizon=rounds, variance_reduced=variance_reduced, rng=seed, **CONSTANTS
        )
        return (
            bco.run(learner, absolute, rounds, contexts=contexts, data=targets).total_loss / rounds
        )

    short, long = (np.mean([mean_regret(T, seed) for seed in range(5)]) for T in (10**4, 10**5))
    note(
        f"KernelizedEXP3, d={dim}, variance_reduced={variance_reduced}: regret a round {short:.4f} "
        f"at T=1e4, {long:.4f} at 1e5, ratio {long / short:.2f} (target: 0.6)"
    )
