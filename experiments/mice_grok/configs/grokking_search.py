"""Is there a setting at which probes are inseparable at saturation, and separate later?

    mechinterp run mice_grok/grokking_search [--scale=quick|cpu|paper]

The paper describes that, and gives no sizes. This tries initial scales, numbers of nontargets and
of inputs, and a loss that does or does not weigh the two classes equally.

quick   32 runs at four settings: under a minute
cpu     1,440 runs at 72 settings: about 8 minutes of one core
paper   7,200 runs of 100,000 steps. The sizes are ours
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.search import CLAIMS
from ..figures import search
from ..measures.hidden import saturation
from ..search import SEARCHED, summary
from ..settings import SCALE, odor_settings
from ..task import search_task

STUDY = mi.Study(
    task=search_task,
    measures=[mi.Measure(saturation, version=1)],
    figures=[search.every_setting, search.best_settings],
    claims=CLAIMS,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = odor_settings()
    config.seeds = {"quick": 8, "cpu": 20, "paper": 100}[scale]
    if scale == "quick":
        config.sweep = [{SCALE: [1.5, 5.0], "task.nontargets": [2, 20]}]
    else:
        values = ([0.5, 1.5, 5.0, 15.0], [2, 20, 200], [True, False], [5, 20, 100])
        config.sweep = [dict(zip(SEARCHED, values, strict=True))]
    if scale == "paper":
        config.train.steps = 100_000
    return config
