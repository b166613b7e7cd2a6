import streamlit as st

from ...monitor.context import Monitor


def show(monitor: Monitor) -> None:
    st.title("Coalmine")
