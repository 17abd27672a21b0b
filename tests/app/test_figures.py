import pytest

from wgan._plots import style


@pytest.mark.parametrize("tallness", [0.5, 0.95, 1.0, 1.05, 2.0])
def test_panels_with_equal_scales_keep_their_text_inside_the_figure(tallness):
    with style.applied():
        figure, all_axes = style.panels(2, 2, 3.75, 3.75)
        for axes in all_axes:
            axes.set(xlim=(-1.5, 1.5), ylim=(-1.5 * tallness, 1.5 * tallness), aspect="equal")
            axes.set(title="generated", xlabel="x0", ylabel="x1")
            axes.locator_params(nbins=4)
        figure.draw_without_rendering()
        assert all(
            figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners()
        )
