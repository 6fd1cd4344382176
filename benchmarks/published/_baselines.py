"""The curves of U-FIDO and of sensitivity analysis, which are cached as models are."""

from benchmarks.published._curves import KINDS, sweep
from skclue import SensitivityExplainer, UFIDOExplainer

UFIDO_GRID, DELTAS = [0.05, 0.2, 0.6, 2], [0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.5]


def baseline_lines(world, rows, key):
    """Return a line for each method, kind and setting; ``key`` names the rest."""
    explainers = {
        "Sensitivity": (SensitivityExplainer(world.network), DELTAS),
        "U-FIDO": (
            UFIDOExplainer(world.network, world.vaeac, random_state=0),
            UFIDO_GRID,
        ),
    }
    lines = []
    for method, (explainer, grid) in explainers.items():
        explainer.fit(world.X)
        for kind in KINDS:
            found = sweep(world, explainer.set_params(uncertainty=kind), rows, grid)
            lines += [line | {"method": method} for line in found]
    return lines
