"""The requests and replies of the contract."""
