"""Each table is read twice, from a file and as a DataFrame, with the same options."""

import warnings

import numpy as np
import pandas as pd
import pytest

from polyode.data.arrays import from_arrays
from polyode.errors import InputError, ReadingWarning
from polyode.io.tables.table import TableOptions, read_table

T = np.arange(6.0) * 2
WIDE = pd.DataFrame({"time": T, "prey": 50 - T**1.5 // 1, "predator": 1.5 + T / 8})
LONG = WIDE.melt("time")
WELLS = [row + column for row in "AB" for column in "123"]
PLATE = pd.DataFrame({"Time": T, "T° 600": 37 + T % 4 / 10, **{well: k + T / 16 for k, well in enumerate(WELLS)}})
NAN = np.nan


@pytest.fixture(params=["file", "frame"])
def read(request, tmp_path):
    def read(frame, **options):
        if request.param == "file":
            frame.to_csv(tmp_path / "table.csv", index=False)
            return read_table(TableOptions(tmp_path / "table.csv", **options))[0]
        with warnings.catch_warnings(action="ignore", category=ReadingWarning):
            return from_arrays(
                frame, options.pop("time", None), options.pop("inputs", None), options.pop("states", None), **options
            )

    return read


def across(frame, corner):
    return frame.set_index(frame.columns[0]).T.rename_axis(index=corner, columns=None).reset_index()


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (LONG, {}),
        (LONG.sort_values("time", kind="stable").assign(unit=["kg", "g"] * 6), {}),
        (LONG.set_axis(["time", "Species", "count"], axis=1), {}),
        (LONG.set_axis(["time", "kind", "n"], axis=1).assign(depth=range(12)), {"variable": "kind", "value": "n"}),
        (LONG.assign(time=[f"{(t + 20) % 24:.0f}:00" for t in LONG.time]), {}),
        (across(WIDE, "time"), {}),
        (across(WIDE, "species"), {}),
        (across(WIDE.assign(time=[f"{t:.0f} h" for t in T]), ""), {}),
        (across(WIDE.assign(time=[f"X{t:.0f}" for t in T]), "what"), {"layout": "rows"}),
        (across(WIDE.assign(cycle=range(1, 7))[["cycle", *WIDE]], "Cycle Nr."), {}),
        (WIDE.assign(t2=T).rename(columns={"time": "t1"})[["t1", "prey", "t2", "predator"]], {}),
        (pd.concat([WIDE.assign(pH=7.5), WIDE.assign(pH=6, prey=1)]), {"where": {"pH": 7.5}}),
    ],
)
def test_every_shape_gives_the_same_run(read, frame, options):
    data = read(frame, **options)
    assert data.names == ("prey", "predator") and len(data) == 1
    assert np.array_equal(data.times[0] - data.times[0][0], T) and np.array_equal(data.values[0], WIDE.iloc[:, 1:])


def test_a_long_table_with_runs_inputs_errors_and_its_own_times(read):
    frame = pd.concat([LONG.assign(pond=pond, sd=0.5) for pond in ("north", "south")])
    data = read(frame.assign(time=frame.time + (frame.variable == "predator")), inputs=["predator"])
    assert (data.names, data.labels) == (("prey",), ("north", "south"))
    np.testing.assert_equal(data.values[1][:3, 0], [50, NAN, 48])
    assert data.inputs[1](3.0).item() == 1.75 and data.errors[0][0, 0] == 0.5
    assert read(frame, replicates=True).times[0].tolist() == np.repeat(T, 2).tolist()


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (PLATE, {}),
        (PLATE, {"layout": "runs"}),
        (across(PLATE, "Time"), {}),
        (
            pd.DataFrame([[None, "Time", *T], *([w, "blank", *PLATE[w]] for w in WELLS)], columns=["Well", *"cuvwxyz"]),
            {},
        ),
        (PLATE.melt("Time", WELLS), {}),
        (PLATE.melt("Time", WELLS, "Well"), {}),
        (PLATE.assign(Time=[f"{t:.0f}:00:00" for t in T]).reindex(range(8)).fillna({"Time": "0:00:00"}), {}),
    ],
)
def test_a_plate_is_runs_of_one_state(read, frame, options):
    data = read(frame, **options)
    assert (data.names, data.labels) == (("value",), tuple(WELLS))
    assert np.array_equal(data.times[4], T) and np.array_equal(data.values[4][:, 0], PLATE["B2"])


def test_the_layout_can_be_stated(read):
    data = read(WIDE, layout="runs", value="OD")
    assert (data.names, data.labels) == (("OD",), ("prey", "predator"))
    assert len(read(PLATE, layout="columns").names) == 7
    assert read(across(WIDE, "jar"), layout="rows", group="jar").labels == ("prey", "predator")
    assert len(read(PLATE.set_axis(["t", *(f"C{k}" for k in range(1, 8))], axis=1)).names) == 7


def test_arrays_have_layouts_and_windows():
    x = WIDE.iloc[:, 1:].to_numpy()
    assert np.array_equal(from_arrays(x.T, T, layout="rows").values[0], x)
    data = from_arrays(x, T, feature_names=["n"], layout="runs", window=[2, None])
    assert data.names == ("n",) and np.array_equal(data.values[1], x[1:, 1:])


@pytest.mark.parametrize("name", ["prey_sd", "prey SEM", "SD (prey)", "sd"])
def test_a_column_of_errors_is_not_a_state(read, name):
    frame = WIDE.assign(**{name: T / 4})[["time", "prey", name, "predator"]]
    data = read(frame)
    assert data.names == ("prey", "predator")
    np.testing.assert_equal(data.errors[0][:2], [[NAN, NAN], [0.5, NAN]])
    assert read(frame, errors="shared").errors is None


def test_identifiers_tell_runs_apart(read):
    data = read(pd.DataFrame({"time": np.arange(8) / 2, "subject": [1, 2] * 4, "c": np.sin(np.arange(8))}))
    assert (data.names, data.labels) == (("c",), ("1", "2")) and data.times[1].tolist() == [0.5, 1.5, 2.5, 3.5]


def test_a_window_keeps_the_inputs_whole(read):
    data = read(WIDE, inputs=["predator"], window=[4, None], exact_start=True)
    assert data.times[0].tolist() == [4, 6, 8, 10] and data.inputs[0](0.0).item() == 1.5 and data.errors[0][0, 0] == 0


@pytest.mark.parametrize(
    ("cells", "limits"),
    [(["< 0.05", "BLQ<(0.1)"], [0.05, 0.1]), (["BLQ", "<0.1"], [0.1, 0.1]), (["< LOD", "BQL"], [0.5, 0.5])],
)
def test_values_under_a_detection_limit(read, cells, limits):
    data = read(pd.DataFrame({"time": T, "c": [cells[0], 4, 2, "NA", 0.5, cells[1]]}))
    np.testing.assert_equal(data.values[0][:, 0], [NAN, 4, 2, NAN, 0.5, NAN])
    np.testing.assert_equal(data.limits[0][:, 0], [limits[0], NAN, NAN, NAN, NAN, limits[1]])


DOSING = pd.DataFrame(
    [(1, 0, 100, NAN), (1, 1, NAN, 8), (1, 2, NAN, 6), (1, 2, 50, NAN), (1, 3, NAN, 9), (2, 0, NAN, 1), (2, 1, NAN, 2)],
    columns=["ID", "TIME", "AMT", "DV"],
).assign(WT=[70] * 5 + [60] * 2)


@pytest.mark.parametrize("frame", [DOSING, DOSING.fillna(0).assign(MDV=DOSING.DV.isna() * 1), DOSING.fillna(0)])
def test_a_dose_and_a_measurement_at_one_time_are_one_row(read, frame):
    data = read(frame, inputs=["AMT", "WT"], doses=["AMT"])
    assert data.names == ("DV",) and data.times[0].tolist() == [0, 1, 2, 3]
    np.testing.assert_equal(np.c_[data.inputs[0].values[:, 0], data.values[0]].T, [[100, NAN, 50, NAN], [NAN, 8, 6, 9]])
    assert np.isnan(data.inputs[1].values[:, 0]).all() and data.inputs[1](0.5).tolist() == [[0, 60]]


KINDS = LONG.set_axis(["time", "kind", "n"], axis=1)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (KINDS, {}, "group=.?kind.*variable=.?kind.* (data.)?value=.?n"),
        (KINDS.assign(time=KINDS.time + (KINDS.kind == "prey")).sort_values("time"), {}, "take turns.*variable="),
        (LONG.assign(dose=np.repeat([0, 5], 6)), {}, "group=.?variable"),
        (LONG.assign(value=[*LONG.value[:8], "oops", 1, 2, 3]), {}, '"oops" in (line 10|row 8)'),
        (
            pd.DataFrame({"t": range(8), "mouse": [11, 12] * 4, "g": [20.5, 30] * 4 + np.arange(8) / 9}),
            {},
            "group=.?mouse",
        ),
        (WIDE.assign(time2=3 * T)[["time", "prey", "time2", "predator"]].rename(columns={"time": "t"}), {}, "may hold"),
        (WIDE, {"where": {"prey": 3}}, "No row has"),
        (WIDE, {"window": [20, 30]}, "from 0 to 10"),
        (WIDE, {"window": 3}, "first, last"),
        (WIDE, {"layout": "row"}, 'mean "rows"'),
        (WIDE, {"layout": "rows"}, "must end in the times"),
        (DOSING, {"inputs": ["AMT"]}, "no value in one of the runs"),
        (DOSING.iloc[[0, 0, 1, 2, 4]], {"inputs": ["AMT"], "replicates": True}, "two doses"),
        (DOSING.assign(ADDL=[3, 0, 0, 0, 0, 0, 0]), {}, "its own row"),
    ],
)
def test_refusals_name_the_key(read, frame, options, cause):
    with pytest.raises(InputError, match=cause):
        read(frame, **options)


def test_python_says_what_it_was_not_told():
    with pytest.warns(ReadingWarning, match="a long table"):
        from_arrays(LONG)
    with warnings.catch_warnings(action="error"):
        from_arrays(LONG, variable="variable", value="value")
        assert from_arrays(WIDE.assign(n=range(6))).names == ("prey", "predator", "n")
