"""The cost command."""


def cost() -> None:
    raise NotImplementedError
