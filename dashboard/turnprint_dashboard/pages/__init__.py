"""One module for each page, with a render() function."""
