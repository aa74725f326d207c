"""What a YAML file leaves open about a value's type."""


class Bare(str):
    """Text without quotes that YAML would take for a number or a truth value.

    Settings treat it as any text. Only a fixed argument, whose type may be unknown, looks closer.
    """

    def __repr__(self) -> str:
        return str(self)
