"""`mice_grok/recordings` on public recordings, and on simulated ones with known answers."""

import json

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.mice_grok import cohort, days
from mechinterp.experiments.mice_grok.configs.recordings import get_config
from mechinterp.experiments.mice_grok.measures.days import scores

import mechinterp as mi
from mechinterp.cli.main import main

DELAY_TASK = days.Options(
    label="type",
    classes=("lick right", "lick left"),
    filter=("is_good=true", "response=correct", "stim_present!=1"),
)


def test_the_66_unit_session_gives_its_check_values(reference_data):
    folder = reference_data / "mice_grok/dandi_000006"
    recordings = mi.read_recordings(folder, event="cue_start_time", window=(-0.5, 0))
    found = days.prepare(recordings, DELAY_TASK)
    assert (len(found.days), found.unread) == (8, {})
    assert "Not analysed: sub-anm372794_ses-20170622.nwb. " in found.account
    day = found.days[-1]
    trials = day.session.trials
    kept = (trials["is_good"] == 1) & (trials["response"] == "correct")
    assert (day.activity.shape, day.labels.sum(), day.session.activity[kept].sum()) == (
        (205, 65),
        112,
        29070,
    )
    assert 0.8 < day.behavior < 0.95
    values = scores(day.activity, day.labels, None, 0)
    assert [values[name] for name in ("similarity", "cosine", "margin_5")] == pytest.approx(
        [-4.433, -0.082, 0.465], abs=1e-3
    )
    assert [values["fisher_biased"], values["fisher"]] == pytest.approx([23.47, 14.56], abs=5e-3)
    assert values["decoding"] == pytest.approx(0.91, abs=0.02)


@pytest.mark.slow
def test_all_132_rasters_load_and_carry_their_objects(reference_data):
    recordings = mi.read_recordings(reference_data / "mice_grok/zhang_desimone_rasters")
    counts = [session.activity.shape[1] for session in recordings.sessions]
    assert (len(counts), sum(counts), min(counts), max(counts)) == (21, 132, 4, 11)
    found = days.prepare(recordings, days.Options(label="stimulus_id", classes=("face", "*")))
    assert np.mean([mi.analysis.decode(d.activity, d.labels).accuracy for d in found.usable]) > 0.6


def simulated_table(path, **changes):
    settings = get_config("quick").simulation
    settings.update({"trials": 60, "days": 4} | changes)
    frames = [
        session.trials.assign(mouse=f"_$m{session.subject[-1]}", day=session.day).join(
            pd.DataFrame(session.activity).add_prefix("n")
        )
        for session in cohort.simulate(settings, 0)
    ]
    frames[0].loc[:, "n3":] = 0  # a near-silent day
    pd.concat(frames).to_csv(path, index=False)
    return [f"--config.data.path={path}", "--config.data.label=odor"]


def verdicts(folder):
    return {c["id"]: c["verdict"] for c in json.loads((folder / "claims.json").read_text())}


def test_planted_learning_is_found_in_a_table_and_a_bad_day_is_named(tmp_path):
    flags = simulated_table(tmp_path / "t.csv", learning=2, days=10)
    flags += ["--config.data.classes=Target,*", "--config.data.probes=pro*", "--seeds=1"]
    assert main(["run", "mice_grok/recordings", f"--out={tmp_path}/out", *flags]) == 0
    summary, found = (
        json.loads((tmp_path / "out/summary.json").read_text()),
        verdicts(tmp_path / "out"),
    )
    assert (summary["simulated"], summary["sessions_analysed"]) == (False, 39)
    assert list(summary["not_analysed"]) == ["_$m1, day 1"]
    assert {found[name] for name in ("classes_separate", "decoding_rises", "margin_grows")} == {
        "holds"
    }
    assert {verdict for name, verdict in found.items() if "piriform" in name} == {"untested"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "odor: 'target' (480), 'nontarget' (480), 'probe' (96)"),
        (["--config.data.classes=target,decoy"], "No trial has odor = decoy"),
        (
            ["--config.data.classes=target,*", "--config.data.filter=corect=1"],
            "Did you mean 'correct'",
        ),
        (["--config.data.classes=target,*", "--config.data.filter=correct"], "COLUMN=VALUE"),
        (["--config.data.classes=probe,target"], "No session can be analysed"),
    ],
)
def test_missing_or_wrong_settings_are_explained(flags, said, tmp_path, capsys):
    flags = [*simulated_table(tmp_path / "t.csv"), *flags]
    assert main(["run", "mice_grok/recordings", f"--out={tmp_path}/out", *flags]) == 2
    assert said in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_fading_selectivity_fails_and_is_labelled_as_simulated(tmp_path):
    config = {"simulation.learning": -1, "simulation.days": 18}
    config |= {"simulation.first_neurons": 30, "simulation.last_neurons": 30}
    mi.run("mice_grok/recordings", out=tmp_path, seeds=1, config=config)
    claims = json.loads((tmp_path / "claims.json").read_text())
    assert all(c["statement"].startswith("Simulated") for c in claims if "piriform" not in c["id"])
    assert {verdicts(tmp_path)[name] for name in ("classes_separate", "fisher_rises")} == {"fails"}
    assert "holds" not in [
        verdict for name, verdict in verdicts(tmp_path).items() if "behavior" not in name
    ]


def test_calibration_runs_and_one_cohort_settles_nothing(tmp_path):
    config = {"simulation.mice": 1, "simulation.days": 3, "draws": 1}
    runs = mi.run("mice_grok/calibration", out=tmp_path, seeds=1, config=config)
    assert (runs.table["matched_fisher_p"] > 0.3).all()  # three days have only six orders
    assert set(verdicts(tmp_path).values()) == {"inconclusive"}
