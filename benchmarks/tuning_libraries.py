"""Sets the search of `xasc tune` beside Optuna's and Nevergrad's: `pip install optuna nevergrad`.

Each starts from the defaults, and may time the same number of different kernels.
The table has the modelled speed-up over the default, for each seed.
"""

import sys
from functools import cache

import nevergrad
import optuna
from tuning import EXAMPLES

from xasc.api.compiling import load
from xasc.api.oracle import find_oracle
from xasc.api.profiling import Profiler
from xasc.api.tuning import TRIES_PER_TIMED
from xasc.api.tuning_search import Search
from xasc.api.tuning_space import DEFAULTS, Space
from xasc.api.tuning_trials import Timed, Trials
from xasc.cli.common import collect_garbage_rarely
from xasc.frontend.mlir import entry_function

BUDGET, SEEDS = 30, (0, 1)
KERNELS = {
    "matmul_bf16": {"m": 1024, "n": 4096, "k": 2048},
    "mx_matmul": {"m": 128, "n": 4096, "k": 8192},
}
SPACE = Space("asc-compile")
CHOICES = [
    each.values if each.default in each.values else (*each.values, each.default)
    for each in SPACE.options
]
START = [values.index(each.default) for each, values in zip(SPACE.options, CHOICES, strict=True)]


def _point(indices):
    return SPACE.moved(DEFAULTS, [(at, CHOICES[at][index]) for at, index in enumerate(indices)])


def _loss(outcome, default):
    return outcome.cycles / default.cycles if isinstance(outcome, Timed) else 10


def ours(run, seed):
    search = Search(SPACE, run(DEFAULTS), seed)
    while True:
        left = BUDGET - len({each.kernel for each in search.timed.values()})
        point = next(search.proposals(left))
        search.tell(point, outcome := run(point))
        yield outcome


def optuna_tpe(run, seed):
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({str(at): index for at, index in enumerate(START)})
    while trial := study.ask():
        indices = [trial.suggest_int(str(at), 0, len(own) - 1) for at, own in enumerate(CHOICES)]
        study.tell(trial, _loss(outcome := run(_point(indices)), run(DEFAULTS)))
        yield outcome


def nevergrad_one_plus_one(run, seed):
    choices = nevergrad.p.Tuple(*(nevergrad.p.TransitionChoice(range(len(v))) for v in CHOICES))
    choices.value = tuple(START)
    choices.random_state.seed(seed)
    optimizer = nevergrad.optimizers.DiscreteOnePlusOne(choices, TRIES_PER_TIMED * BUDGET)
    while (asked := optimizer.ask()) is not None:
        optimizer.tell(asked, _loss(outcome := run(_point(asked.value)), run(DEFAULTS)))
        yield outcome


def speed_up(searcher, run, seed):
    default = run(DEFAULTS)
    cycles = {default.kernel: default.cycles}
    for tries, outcome in enumerate(searcher(run, seed), 1):
        if isinstance(outcome, Timed):
            cycles[outcome.kernel] = outcome.cycles
        if len(cycles) == BUDGET or tries == 2 * TRIES_PER_TIMED * BUDGET:
            break
    return default.cycles / min(cycles.values())


def row(name, searchers):
    oracle, params = find_oracle(path := EXAMPLES / f"{name}.mlir", None), KERNELS[name]
    trials = Trials(SPACE, load(path), lambda m: Profiler(entry_function(m), oracle).time(params))
    run = cache(trials.outcome)
    return [", ".join(f"{speed_up(each, run, seed):.3f}" for seed in SEEDS) for each in searchers]


def main():
    collect_garbage_rarely()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searchers = ours, optuna_tpe, nevergrad_one_plus_one
    print(f"| Kernel | {' | '.join(each.__name__ for each in searchers)} |\n{'|---' * 4}|")
    for name in sys.argv[1:] or KERNELS:
        print(f"| `{name}` | {' | '.join(row(name, searchers))} |", flush=True)


if __name__ == "__main__":
    main()
