from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from models import ODD_NAMES, as_fitted, equations, odd, pendulum, predation, robertson, sampled

from polyode.figures.fit import fit_figure
from polyode.figures.overview import overview
from polyode.figures.style import MAX_PANELS, MAX_POINTS, png
from polyode.io.report import write_report
from polyode.results.equations import Doubt, Noise
from polyode.results.review import with_ladder
from polyode.results.scoring import score

T = np.linspace(0, 10, 60)


def labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_fit_shows_data_forecast_band_and_outliers():
    noise = Noise(np.ones(2), np.zeros(2), np.zeros(2), np.array([[0, 7, 1]]))
    model, data = as_fitted(predation(noise=noise), [1, 1], T), sampled(predation(), [[1, 1]], T)
    figure = fit_figure(model, data, until=14)
    assert labels(figure) == ["data", "fit", "forecast", "95% band", "end of training data", "outlier"]
    _, _, ahead, end, outlier = figure.axes[1].lines
    np.testing.assert_allclose(ahead.get_xydata()[-1], [14, model.simulate([1, 1], [0, 14])[1, 1]], rtol=1e-6)
    assert end.get_xdata()[0] == 10 and outlier.get_xydata().tolist() == [[T[7], data.values[0][7, 1]]]


def test_the_end_of_a_long_run_is_drawn_from_its_own_start():
    t, noise = np.linspace(0, 400, 6000), Noise(np.zeros(2), np.full(2, 0.05), np.zeros(2), np.zeros((0, 3), int))
    model, data = as_fitted(predation(noise=noise), [1, 1], t), sampled(predation(), [[1, 1]], t)
    times, line = fit_figure(model, data, until=400).axes[0].lines[1].get_data()
    assert times[0] > 300 and line == pytest.approx(model.simulate([1, 1], np.r_[0, times])[1:, 0], rel=0.1)


def test_held_out_data_and_truth():
    data = replace(sampled(predation(), [[1, 1], [2, 2]], T), labels=("_a", "b"))
    head, tail = data.split_tail(0.3)
    figure = fit_figure(predation(), head, held_out=tail, truth=predation().simulate)
    assert labels(figure)[:2] == ["_a", "b"] and {"held out", "true system"} <= set(labels(figure))
    assert "held-out simulation" in labels(fit_figure(predation(), data.select([0]), held_out=data.select([1])))


def test_a_blow_up_leaves_the_data_readable():
    square = equations("x", {("x", (2,)): 1})
    model, data = as_fitted(square, [1 / 13], T), sampled(square, [[1 / 13]], T)
    figures = overview(model, data, score(model, data))
    assert figures["fit"].axes[0].get_ylim()[1] < 1 and figures["phase"].axes[0].get_ylabel() == "dx/dt"


def test_hidden_states_logarithmic_times_and_many_points():
    t = np.linspace(0, 10, 20_000)
    figure = fit_figure(pendulum(), sampled(pendulum(), [[1, 0]], t))
    assert [axes.get_ylabel() for axes in figure.axes] == ["x", "x'"]
    assert len(figure.axes[0].lines[0].get_xdata()) == MAX_POINTS and figure.axes[0].get_xscale() == "linear"
    decades = sampled(robertson(), [[1, 0, 0]], np.r_[0, np.geomspace(1e-5, 1e5, 40)])
    assert fit_figure(robertson(), decades).axes[0].get_xscale() == "log"


def test_a_long_record_shows_its_end():
    t = np.linspace(0, 500, 5000)
    noise = Noise(np.ones(2), np.zeros(2), np.zeros(2), np.array([[0, 7, 1], [0, 4990, 1]]))
    axes = fit_figure(predation(noise=noise), sampled(predation(), [[1, 1]], t)).axes[1]
    assert axes.get_xlim()[0] > 400 and "5,000" in axes.get_xlabel()
    assert axes.lines[-1].get_xdata().tolist() == [t[4990]]


def test_figures_say_what_they_leave_out_and_long_names_keep_apart():
    model = predation(*(f"{name} pelts that the company traded in that year (thousands)" for name in ("Hare", "Lynx")))
    data = sampled(model, [[1, 1 + k / 9] for k in range(9)], T[:20])
    for figure in overview(model, data, score(model, data)).values():
        assert "6 of 9 runs" in figure.axes[-1].get_xlabel()
        figure.draw_without_rendering()
        for axes in figure.axes:
            box = axes.yaxis.label.get_window_extent()
            assert box.x0 >= 0 and box.height < 1.1 * axes.bbox.height and "(thousands)" in axes.get_ylabel()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.links = "", []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("error")
def test_the_report_stands_alone_and_names_stay_text(tmp_path):
    start = np.ones(len(ODD_NAMES))
    data, model = sampled(odd(), [start], T, 0.05), as_fitted(odd(), start, T)
    model = replace(model, doubts=(Doubt("rivals", "<script>a</script>"),), time_unit="<days>")
    smaller = replace(odd(), coefficients=odd().coefficients.clip(max=0), evidence=-20)
    model = with_ladder(model, score(model, data), [smaller], data)
    result = score(model, data)
    figures = overview(model, replace(data, time_name="$\\oops$ 時"), result)
    assert len(figures["fit"].axes) == MAX_PANELS
    images = {name: png(figure) for name, figure in figures.items()}
    write_report(tmp_path / "report.html", model, result, images, ["<u>read</u>"], "<a>.csv")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 4
    for text in (*ODD_NAMES, "<script>a</script>", "<u>read</u>", "<a>.csv", "<days>", "14 (chosen)"):
        assert text in page.text
