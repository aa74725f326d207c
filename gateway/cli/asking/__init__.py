"""How a command asks a gateway, be it a running one or a core of its own."""
