"""Fit each estimator on each fold, side by side where none needs another."""

from functools import partial
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from kagkeras.ensemble.resuming import Progress
from kagkeras.errors import naming
from kagkeras.learner import fitted_part, unwrapped
from kagkeras.progress import progress as bar
from kagkeras.workers import spread, worker_count

if TYPE_CHECKING:
    from kagkeras.ensemble.estimator import Ensemble

Place = tuple[int, int]  # a fold, and a number among the estimators


def fit_members(
    ensemble: "Ensemble", folds: list[Any], validation: Any, progress: Progress
) -> list[list[Any]]:
    """For each fold's rows, its fitted members."""
    count, parallel = len(ensemble.estimators), worker_count(ensemble.n_jobs) > 1
    members: list[list[Any]] = [[] for _ in folds]
    waiting: dict[Place, dict[str, Any]] = {}

    def fit_those_waiting() -> None:
        tasks = [
            partial(_fit, place, members[place[0]][place[1]], folds[place[0]], validation, parallel)
            for place in waiting
        ]
        verbose = parallel and ensemble._first._twin(**ensemble._overrides()).verbose
        done = spread(tasks, ensemble.n_jobs)
        for (fold, number), member in bar(done, total=len(tasks), title="Members", verbose=verbose):
            # A worker sends back copies of what members share.
            members[fold][number] = member.set_params(**waiting.pop((fold, number)))
            progress.keep(fold * count + number, member)

    for number, estimator in enumerate(ensemble.estimators):
        if fitted := fitted_part(estimator):
            for peers in members:
                peers.append(fitted._twin(**ensemble._overrides()))
            continue
        if waiting and unwrapped(estimator)._from_peers(members[0]):
            fit_those_waiting()
        for fold, peers in enumerate(members):
            member = _unfitted(ensemble, estimator, progress.seed + fold * count + number)
            shared, earlier = member._from_peers(peers), progress.kept(fold * count + number)
            peers.append((earlier or member).set_params(**shared))
            if earlier is None:
                waiting[fold, number] = shared
    fit_those_waiting()
    return members


def _unfitted(ensemble: "Ensemble", estimator: Any, seed: int) -> Any:
    member = clone(unwrapped(estimator)).set_params(**ensemble._overrides())
    if member.random_state is None:
        member.random_state = seed % 2**32
    # Values by class serve the ensemble's post-processing, and a fold may lack a class.
    values = member.postprocessor.get_params(deep=False)
    member.postprocessor.set_params(**{k: "auto" for k in values if type(values[k]) is dict})
    return member


def _fit(place: Place, member: Any, rows: Any, validation: Any, quiet: bool) -> tuple[Place, Any]:
    usable = None if validation is None else member._judgeable(validation, rows)
    with naming(f"estimators[{place[1]}]"):
        fitted = member._twin(verbose=0 if quiet else member.verbose).fit(rows, validation=usable)
    return place, fitted.set_params(verbose=member.verbose)
