"""What is kept, and what goes on learning, when the labels are swapped."""

from typing import NamedTuple

ARCHITECTURE, RICHNESS = "model.architecture", "linear.richness"
PROTOCOL, AFTER = "reversal.protocol", "reversal.after"


class Protocol(NamedTuple):
    """The readout is "kept", "fresh" or "zero". Rescaled features get back their first RMS norm."""

    title: str
    readout: str
    frozen: bool = False
    rescaled: bool = False


PROTOCOLS = {
    "keep_all": Protocol("keep all weights, train all", "kept"),
    "fresh_readout": Protocol("fresh readout, train all", "fresh"),
    "zero_readout": Protocol("zero readout, train all", "zero"),
    "frozen_keep_readout": Protocol("freeze features, keep readout", "kept", frozen=True),
    "frozen_zero_readout": Protocol("freeze features, zero readout", "zero", frozen=True),
    "frozen_rescaled": Protocol("freeze and rescale, zero readout", "zero", True, True),
}
