"""How does a dashboard page get drawn?

Streamlit calls `frame` on every visit and click, and `frame` runs one of the `pages`. The page learns from `reader`
what the URL asks for, reads the values from the monitor's views, and shows them through `parts`. `charts`,
`version_charts`, `run_card`, `promotion` and `nothing_yet` are pieces that several pages share. `head` adds what the
browser must do by itself. The pages, and with them pandas and Plotly, are imported only when the first reader comes.
"""

import streamlit as st
from starlette.middleware import Middleware
from streamlit import config

from coalmine.monitor.project.context import Monitor

from .head import AddHead

OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.disableDataExport": True,  # its CSV would let a formula through
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.enableRich": False,
    "runner.magicEnabled": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "theme.baseRadius": "0.5rem",
    "theme.paddingTop": "1rem",
    "theme.paddingBottom": "3rem",
    "theme.light.primaryColor": "#0b6bb5",
    "theme.light.textColor": "#1c2330",
    "theme.light.secondaryBackgroundColor": "#f2f4f7",
    "theme.dark.primaryColor": "#2f86cf",
    "theme.dark.backgroundColor": "#11151c",
    "theme.dark.secondaryBackgroundColor": "#1d232e",
}


def create_dashboard(monitor: Monitor) -> st.App:
    """Create the Streamlit app that shows this monitor."""

    def draw() -> None:
        from .frame import show

        show(monitor)

    app = st.App(draw, middleware=[Middleware(AddHead)])
    config.get_config_options(force_reparse=True, options_from_flags=OPTIONS)
    return app
