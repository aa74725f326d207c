"""What callers compete for: fair shares of anything counted, and the budget of memory."""
