"""One adapter for each era of clients. Both give the router the stateless form."""
