"""Is your own table near the interpolation threshold, what drives its error, and does ridge help?

    mechinterp run double_descent/table --config.data.path=FILE --config.data.target=COLUMN

FILE is CSV, TSV, space-separated text, a workbook or Parquet. COLUMN is a name or a position from
0. With no file, the example is the Diabetes table.

quick   50 repeats: about 10 s
cpu     200 repeats: about 20 s
paper   1,000 repeats
"""

import dataclasses

from ml_collections import ConfigDict, config_dict

import mechinterp as mi

from .. import user_table
from ..claims.table import CLAIMS, finding, summary
from ..figures import table
from ..measures.table import repeat

STUDY = mi.Study(
    measures=[mi.Measure(repeat, version=1)],
    figures=[table.double_descent, table.three_factors, table.ablations, table.ridge],
    claims=CLAIMS,
    summary=summary,
    about=mi.About(finding=finding),
    check=lambda config: user_table.load(config.data).account,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.data = dataclasses.asdict(user_table.Options()) | {
        "header": config_dict.placeholder(bool)
    }
    config.seeds = {"quick": 50, "cpu": 200, "paper": 1_000}[scale]
    return config
