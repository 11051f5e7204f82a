"""Streamlit pages over the documented views."""
