from contextlib import suppress
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from polyode.errors import InputError
from polyode.io.tables import files
from polyode.io.tables.table import TableOptions, read_table

CLEAN = "t,a,b\n0,1.5,1200\n1,-2.25,3400\n2,3.5,900\n4,4.75,12000\n5,3,50\n"
ROWS = CLEAN.splitlines()
TIMES, VALUES = [0, 1, 2, 4, 5], [[1.5, 1200], [-2.25, 3400], [3.5, 900], [4.75, 12000], [3, 50]]
RUNS = "run,t,x,dose\n" + "".join(f"{r},{t},{t * t + d},{d}\n" for r, d in (("None", 2), ("Max", 7)) for t in range(4))


@pytest.fixture
def read(tmp_path):
    def read(text, like=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(TableOptions(path, **options), like)

    return read


def with_times(*times):
    return "\n".join(["when,a,b", *(time + row[1:] for time, row in zip(times, ROWS[1:]))])


SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").replace("1200;", "1.200;").replace("3400", "3.400"),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "semicolons around text": "t;k;a;b\n"
    + "".join(f"{t},0;x;{a};{b}\n" for t, (a, b) in zip(TIMES, VALUES)).replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "titles": "My experiment,,\nOperator,Kim\nRate,100\n\n" + CLEAN,
    "comments": "# a note, with 2 commas, 3\n" + CLEAN.replace("\n2,", "\n# paused\n\n,,\n2,"),
    "numpy header": "# " + CLEAN.replace(",", " "),
    "units": CLEAN.replace("\n", "\ns,mL,kg/m²\n", 1),
    "group names": ",measured,\n" + CLEAN,
    "totals": CLEAN + "Total,10.5,17550\n\nExported by a logger\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "shuffled": "\n".join(ROWS[i] for i in (0, 3, 1, 5, 2, 4)),
    "thousands": CLEAN.replace("12000", '"12,000"').replace("1200", '"1,200"'),
    "typeset": CLEAN.replace("-2", "−2").replace("900", "９００"),
    "accounting": CLEAN.replace("-2.25", "(2.25)"),
    "units in cells": "\n".join([ROWS[0], *(row + " mg" for row in ROWS[1:])]),
    "results below": CLEAN + "\nResults\n,1,2\nA,2.5,2.5\nB,2.5,2.5\n",
    "time across": "t,0,1,2,4,5\na,1.5,-2.25,3.5,4.75,3\nb,1200,3400,900,12000,50\n",
    "time across, in German": "Titel\n\nt;0;1;2;4;5\na;1,5;-2,25;3,5;4,75;3\nb;1.200;3400;900;12.000;50\n",
    "fortran": CLEAN.replace("3400", "3.4D+03"),
    "other columns": "\n".join([",k,note," + ROWS[0], *(f'{i},7,"two\nlines",{r}' for i, r in enumerate(ROWS[1:]))]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, form):
    data, _ = read(SAVED[form])
    assert (data.time_name, data.names) == ("t", ("a", "b"))
    assert (data.times[0].tolist(), data.values[0].tolist()) == (TIMES, VALUES)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CLEAN.replace("3.5", "about 3"), {}, '"a" has "about 3" in line 4'),
        (CLEAN.replace("1.5,1200", "bad,lost"), {}, '"bad" in line 2'),
        (CLEAN.replace("3.5", "inf"), {}, '"a" is infinite'),
        (CLEAN.replace("3.5", "3,5"), {}, "Line 4 has more"),
        (CLEAN.replace("3.5,", "").replace(",", " "), {}, "Line 4 lacks"),
        (CLEAN.replace("\n2,", "\n,"), {}, "no time in line 4"),
        (CLEAN.replace("t,a,b", "t,a,a"), {}, "Two columns"),
        (CLEAN.replace("t,a,b\n", ""), {}, "data.names"),
        (CLEAN.replace("t,a,b", "x,a,b"), {}, "data.step"),
        (CLEAN.replace("t,a,b", "day,a,hours"), {}, "could be time"),
        (CLEAN, {"states": ["aa"]}, 'mean "a"'),
        (CLEAN, {"states": ["a"], "inputs": ["a"]}, "twice"),
        (CLEAN, {"names": ["t", "a"]}, "3 columns"),
        (CLEAN, {"time": "t", "step": 1}, "not both"),
        ("\n".join(ROWS[:3]), {}, "Too few rows"),
        ("", {}, "no rows"),
        ("t,x\n0,1\n1,1\n2,1\n3,1\n", {}, "constant"),
        ('t,x\n0,"1,200"\n1,"2,100"\n2,7\n3,8\n', {}, "data.decimal"),
        ("t;x\n0;1.200\n1;2.100\n2;7\n3;8\n", {}, "data.decimal"),
        ("x,y\n1,2\n3,5\n,\n4,1\n7,7\n", {"step": 1}, "Line 4 is empty"),
        (with_times(*(f"0{k}/02/2024" for k in range(1, 6))), {}, "day or its month"),
        (with_times("9:00", "11:00", "10:00", "12:00", "13:00"), {}, "goes back in line 4.*wraps"),
        (with_times("0:00", "8:00", "16:00", "0:00", "8:00"), {}, "wraps"),
        (with_times("0920", "0940", "1000", "1020", "1100"), {"time": "when"}, "hours and minutes"),
        ("day\tn\n0\t500\n1\t856\n2\t1.113\n3\t1.447\n", {}, "data.decimal"),
        (CLEAN + "\nSecond read\n\n" + CLEAN, {}, "Line 8 starts a second table"),
        (RUNS.replace("run", "jar"), {}, "from line 6.*data.group=jar.*data.replicates=true"),
        (RUNS.replace("None,3", "none,3"), {"group": "run"}, "one way"),
        ("jar,t,x\na,0,1\na,2,3\na,4,2\nb,1,7\nb,3,5\nb,5,9\n", {}, "starts again in line 5.*data.group=jar"),
    ],
)
def test_refusals_name_the_cause(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)


def test_missing_and_oversized_files(read, tmp_path, monkeypatch):
    read(CLEAN)
    with pytest.raises(InputError, match='no file.*mean "table.csv"'):
        read_table(TableOptions(tmp_path / "tabel.csv"))
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("form", "start", "step", "unit"),
    [
        ("%Y-%m-%d", "2024-02-27", "D", "days"),
        ("%d/%m/%Y", "2024-01-11", "D", "days"),
        ("%m/%d/%y %I:%M %p", "2024-01-30T11", "h", "h"),
        ("%d.%m.%Y", "2024-01-01", "D", "days"),
        ("%d %b %Y", "2024-05-30", "D", "days"),
        ("%d %b %Y %H:%M", "2024-05-31T22", "h", "h"),
        ("%H:%M:%S", "2024-01-01T09:58", "m", "min"),
    ],
)
def test_dates_state_their_unit(read, form, start, step, unit):
    dates = (np.datetime64(start, "s") + np.array(TIMES, f"m8[{step}]")).tolist()
    data, reading = read(with_times(*(date.strftime(form) for date in dates)))
    assert (data.times[0] - data.times[0][0]).tolist() == TIMES
    assert data.time_unit == unit and unit in reading.lines()[1]


@pytest.mark.parametrize(("header", "form", "step"), [("Date,Time", "%Y-%m-%d,%H:%M", "h"), ("date", "%Y%m%d", "D")])
def test_dates_in_two_columns_or_as_whole_numbers(read, header, form, step):
    dates = (np.datetime64("2024-01-30T22", "s") + np.array(TIMES, f"m8[{step}]")).tolist()
    assert (
        read(with_times(*(date.strftime(form) for date in dates)).replace("when", header))[0].times[0].tolist() == TIMES
    )


@pytest.mark.parametrize(
    ("header", "cells", "steps", "unit"),
    [
        ("Time (mm:ss)", "00:00|00:20|00:40|01:20|01:40", 20, "s"),
        ("Time [min]", "00:00|00:30|01:00|02:00|02:30", 0.5, "min"),
        ("Time (h)", "23:00|23:30|24:00|25:00|25:30", 0.5, "h"),
        ("Time", "22:00|23:00|0:00|2:00|3:00", 1, "h"),
        ("Time", "11:00|12:00|1:00|3:00|4:00", 1, "h"),
        ("Time", "10:00 PM|11:00 PM|12:00 AM|2:00 AM|3:00 AM", 1, "h"),
        ("Time", "59:20.0|59:40.0|00:00.0|00:40.0|01:00.0", 20, "s"),
        ("Time (hhmm)", "2320|2340|0000|0040|0100", 20, "min"),
        ("Time (min)", "920|940|960|1000|1020", 20, ""),
        ("month", "202311|202312|202401|202403|202404", 1, "months"),
        ("day", "20240130|20240131|20240201|20240203|20240204", 1, "days"),
        ("Date (dd/mm/yyyy)", "01/02/2024|02/02/2024|03/02/2024|05/02/2024|06/02/2024", 1, "days"),
        ("Day", "Day 0|Day 1|Day 2|Day 4|Day 5", 1, "days"),
        ("time", "0h00|0h30|1h00|2h00|2h30", 30, "min"),
        ("time", "T0|T1|T2|T4|T5", 1, ""),
        ("time", "0|30 min|1 h|2h|2 h 30 min", 30, "min"),
        ("time", "0 days 00:00:00|0 days 12:00:00|1 days 00:00:00|2 days 00:00:00|2 days 12:00:00", 12, "h"),
    ],
)
def test_clocks_and_durations(read, header, cells, steps, unit):
    data, _ = read(with_times(*cells.split("|")).replace("when", header))
    assert ((data.times[0] - data.times[0][0]) / steps).tolist() == TIMES
    assert data.values[0].tolist() == VALUES and data.time_unit == unit


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_the_encodings_that_excel_saves(read, encoding):
    assert read(CLEAN.replace("a,b", "T (°C),c (µM)").encode(encoding))[0].names == ("T (°C)", "c (µM)")


def test_one_typeset_minus_does_not_change_the_encoding(read):
    text = "t,c (µM)\n" + "".join(f"{t},{t - 1.5}\n" for t in range(30)).replace("-", "−")
    assert read(text)[0].names == ("c (µM)",)


@pytest.mark.parametrize(
    "cells",
    [
        [timedelta(hours=12 * t) for t in TIMES],
        [time(0), time(12), datetime(1900, 1, 1), datetime(1900, 1, 2), datetime(1900, 1, 2, 12)],
    ],
)
def test_a_workbook_s_durations_pass_a_day(tmp_path, cells):
    book = openpyxl.Workbook()
    for row in (["Time", "a", "b"], *([cell, *x] for cell, x in zip(cells, VALUES))):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert (read_table(TableOptions(tmp_path / "book.xlsx"))[0].times[0] / 12).tolist() == TIMES


def test_options_settle_what_is_ambiguous(read):
    text = with_times(*(f"0{k + 1}/02/2024" for k in TIMES))
    assert read(text, date_format="%d/%m/%Y", time_unit="h")[0].times[0].tolist() == [24 * t for t in TIMES]
    text = "t;x\n0;1.200\n1;2.100\n2;7\n3;8\n"
    assert [read(text, decimal=mark)[0].values[0][0, 0] for mark in ".,"] == [1.2, 1200]


def test_missing_values_keep_their_place(read):
    data, _ = read("x,y\n1,2\n3,-\nNA,NA\n\n#N/A,1\n7,#DIV/0!\n8,9\n", step=2)
    assert data.times[0].tolist() == [0, 2, 4, 6, 8, 10]
    np.testing.assert_equal(data.values[0][:, 0], [1, 3, np.nan, np.nan, 7, 8])


def test_runs_inputs_and_replicates(read):
    data, reading = read(RUNS, group="run")
    assert (data.labels, data.names, list(reading.left_out)) == (("None", "Max"), ("x",), ["dose"])
    data, _ = read(RUNS, group="run", inputs=["dose", "t"])
    assert [u(1.5).item() for u in data.inputs] == [2, 7] and data.time_is_input
    data, _ = read(RUNS, replicates=True, states=["x"])
    assert data.times[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_counter_is_named_and_a_linear_state_is_kept(read):
    text = "t,n,y,T\n" + "".join(f"{k / 2},{k + 1},{k / 2},{20 + k}\n" for k in range(5))
    data, reading = read(text)
    assert data.names == ("y", "T") and '"n" (counts the rows' in reading.lines()[-1]
    assert read(text, states=["n"])[0].names == ("n",)


def test_errors_from_a_column_and_an_exact_start(read):
    data, _ = read(CLEAN, errors={"a": "b"}, exact_start=True)
    assert data.names == ("a",) and data.errors[0].ravel().tolist() == [0, 3400, 900, 12000, 50]


def test_names_survive(read):
    names = ("S", "lambda", "Volume (mL)", "α", "$x_1", "<b>", "=1+1", "% cover")
    rows = [",".join(map(str, [t, *np.cos(t + np.arange(8))])) for t in range(5)]
    assert read("\n".join([",".join(["t", *names]), *rows]))[0].names == names


def test_a_test_record_takes_the_training_names(read):
    train, _ = read(CLEAN, states=["a"])
    test, _ = read(CLEAN, like=train, states=["b"])
    assert test.names == ("a",) and test.values[0][0, 0] == 1200


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Cover page"])
    sheet = book.create_sheet("counts")
    for row in (["Title"], [], ["date", "a", "b"], *([datetime(2024, 1, t + 1), *x] for t, x in zip(TIMES, VALUES))):
        sheet.append(row)
    book.save(path)
    data, reading = read_table(TableOptions(path))
    assert (data.times[0].tolist(), data.values[0].tolist()) == (TIMES, VALUES) and '"counts"' in reading.lines()[0]
    with pytest.raises(InputError, match='mean "counts"'):
        read_table(TableOptions(path, sheet="count"))
    path.write_text(CLEAN)
    with pytest.raises(InputError, match="not a readable workbook"):
        read_table(TableOptions(path))


@pytest.mark.parametrize(
    ("file", "options", "names", "runs", "rows"),
    [
        ("hudson-bay-lynx-hare.csv", {}, ("Lynx", "Hare"), 1, 21),
        ("gause_1934_science_f02_03.csv", {"group": "Treatment"}, ("Volume_Species1", "Volume_Species2"), 3, 63),
        ("real_pend_h_1.txt", {"names": ["trial", "t", "o", "v"]}, ("o", "v"), 1, 556),
        ("Theoph.csv", {"group": "Subject", "inputs": ["Dose"]}, ("conc",), 12, 132),
        ("tanque.csv", {"step": 4, "inputs": ["uEst", "uVal"]}, ("yEst", "yVal"), 1, 1024),
        ("huffaker_1963.csv", {}, ("Prey (Eotetranychus sexmaculatus)", "Predator (Typhlodromus occidentalis)"), 2, 84),
        ("antibiotic.txt", {"where": {"conc": 0}, "group": "variable"}, ("value",), 4, 244),
        ("Phenobarb.csv", {"inputs": ["dose", "Wt"]}, ("conc",), 59, 744),
        ("alpha_pinene.csv", {}, ("pinene", "dipentene", "alloocimene", "pyronene", "dimer"), 1, 9),
    ],
)
def test_measured_files(measured, file, options, names, runs, rows):
    data, _ = read_table(TableOptions(measured(file), **options))
    assert (data.names, len(data), sum(map(len, data.times))) == (names, runs, rows)


pieces = st.sampled_from(
    [*',;\t "\n#-.e0%', "NA", "inf", "1e999", "t", "2024-01-31", "1/2/03", "10:30", "True", "9" * 30]
)
edits = st.lists(st.tuples(st.integers(0, 90), st.integers(0, 6), pieces | st.text(max_size=2)), max_size=5)
choices = st.sampled_from(
    [{}, {"step": 1}, {"group": "run"}, {"replicates": True}, {"names": list("txy")}, {"inputs": "b"}]
)


@settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    st.sampled_from([CLEAN, RUNS, "", with_times(*(f"2024-01-0{t + 1}" for t in TIMES)), *SAVED.values()]),
    edits,
    choices,
)
def test_any_text_gives_trajectories_or_a_clear_error(read, text, edits, options):
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    with suppress(InputError):
        data, reading = read(text, **options)
        assert all(np.isfinite(t).all() for t in data.times) and all(line.isprintable() for line in reading.lines())
