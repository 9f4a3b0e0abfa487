"""Swept keys that make no difference, and so only multiply the runs."""

from collections import defaultdict
from collections.abc import Iterator

from ..origins.digests import digest
from ..origins.source import source_of
from ..spec.compile_groups import CompileGroups
from ..spec.config import StudyConfig
from ..spec.loading import StudyFile
from ..spec.sweep import PARENT_RUN, PARENT_STEP, STEPS, Config, Sweep, difference

_RULE = "optimizer.name"


def unused_key_notes(file: StudyFile, sweep: Sweep, compile_groups: CompileGroups) -> Iterator[str]:
    """What the task does with a key is seen in its trace; what other code does, in its text."""
    study = file.study
    configs = [sweep.config | point for point in sweep.points]
    measured = source_of([study.check, *(each.function for each in study.named_measures)]).words
    for key in sweep.swept:
        values = {digest(config.get(key)): config.get(key) for config in configs}
        if key in (STEPS, PARENT_RUN, PARENT_STEP) or len(values) < 2:
            continue
        family = _with_derived(file, sweep.scale, key, list(values.values())[:2])
        if any(_is_mentioned(each, measured) for each in family):
            continue
        neighbours = _differing_only_in(key, configs, sweep.swept)
        idle = [same for same in neighbours if _train_alike(same, compile_groups)]
        if idle:
            yield _note(key, idle, is_everywhere=len(idle) == len(neighbours), swept=sweep.swept)
        elif not neighbours and not any(_reads(compile_groups, each, family) for each in configs):
            shown = source_of([study.figures, study.claims, study.summary]).words
            if not _is_mentioned(key, shown):  # a tied key may be a label
                yield f"Nothing reads the swept key {key}, so it has no effect."


def _with_derived(file: StudyFile, scale: str, key: str, two_values: list[object]) -> set[str]:
    config, found = StudyConfig(file, scale), []
    for value in two_values:
        config.update({key: value})
        found.append(config.values())
    return set(difference(*found))


def _is_mentioned(key: str, words: frozenset[str]) -> bool:
    """By its name, or as part of a section that is passed on whole."""
    return not words.isdisjoint([key, key.rpartition(".")[2], f"config.{key.partition('.')[0]}"])


def _differing_only_in(key: str, configs: list[Config], swept: list[str]) -> list[list[Config]]:
    groups = defaultdict(list)
    for config in configs:
        groups[digest([config.get(other) for other in swept if other != key])].append(config)
    return [same for same in groups.values() if len(same) > 1]


def _train_alike(configs: list[Config], compile_groups: CompileGroups) -> bool:
    found = set()
    for config in configs:
        if compile_group := compile_groups.find(config):
            origin, used = compile_group.fingerprint
            # A stream is not in the trace, so whatever its builder read may matter.
            used |= compile_group.keys_read if compile_group.task.stream else set()
            found.add(digest([origin, config[STEPS], {key: config.get(key) for key in used}]))
    return len(found) < 2


def _reads(compile_groups: CompileGroups, config: Config, keys: set[str]) -> bool:
    compile_group = compile_groups.find(config)
    return bool(
        compile_group and keys & (compile_group.fingerprint.settings_used | compile_group.keys_read)
    )


def _note(key: str, idle: list[list[Config]], *, is_everywhere: bool, swept: list[str]) -> str:
    configs = [config for same in idle for config in same]
    deciding = [_RULE] if key.startswith("optimizer.") and key != _RULE else []
    deciding += [] if is_everywhere else [other for other in swept if other not in (key, *deciding)]
    shared = [
        k for k in deciding if k in configs[0] and all(c[k] == configs[0][k] for c in configs)
    ]
    if shared:
        where = " under " + ", ".join(f"{other} = {configs[0][other]}" for other in shared)
    elif not is_everywhere:
        where = " at some points"
    else:
        where = " under this optimiser's rule" if deciding else ", since nothing reads it"
    return f"The swept key {key} has no effect{where}: runs that differ only in it are the same."
