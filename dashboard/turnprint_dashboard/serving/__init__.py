"""The web server around the Streamlit app, and who may use it."""
