"""The functions that put things on a dashboard page.

Streamlit renders Markdown in most labels, so text from users and agents must go through these functions alone.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import streamlit as st

from coalmine.app.display import html
from coalmine.app.display.cells import Table
from coalmine.app.display.spreadsheet import to_csv
from coalmine.core.errors import CannotMeasure, InputError

MOST_ROWS = 200
REFRESH_SECONDS = 15


def show(name: str, *values: Any, **named: Any) -> None:
    """Show one macro of parts.html."""
    st.html(html.render_part(name, *values, **named))


def show_table(table: Table, title: str, aside: str = "", *, minor: bool = False, key: str = "") -> None:
    """Show a table under a heading, with a button to download all of its rows."""
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        st.html(html.render_part("subheading", title) if minor else html.render_part("heading", title, aside))
        if table.values:
            name = "-".join(re.findall(r"\w+", table.name.lower())[:4])
            st.download_button(
                "CSV",
                partial(to_csv, table),
                f"{name}.csv",
                "text/csv",
                key=f"csv-{key or name}",
                on_click="ignore",
                type="tertiary",
                icon=":material/download:",
            )
    show("table", table, MOST_ROWS)


def show_chart(figure: dict[str, Any], key: str, alt: str) -> None:
    """Show a Plotly figure. `alt` describes it for screen readers."""
    st.plotly_chart(figure, key=key, alt=alt, config={"displayModeBar": False})


@contextmanager
def show_faults() -> Iterator[None]:
    """Show the error's own message if the block's action is refused or the database is unavailable."""
    try:
        yield
    except (InputError, CannotMeasure) as error:
        show("note", str(error), "bad")


def make_callback(work: Callable[..., object], *values: object) -> Callable[[], None]:
    """Return a button's callback that calls `work` with `values`.

    A callback runs before the page is drawn, so a refusal is kept for `show_refusal` to show.
    """

    def act() -> None:
        try:
            work(*values)
        except (InputError, CannotMeasure) as error:
            st.session_state.refusal = str(error)

    return act


def show_refusal() -> None:
    """Show why the last button's action was refused, if it was."""
    if cause := st.session_state.pop("refusal", None):
        show("note", cause, "bad")
