"""What the pages ask the store. Values reach it only as bound parameters."""
