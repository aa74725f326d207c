"""One adapter for each era of servers. Both take and give the stateless form."""
