import pytest

from sandboxd import AsyncClient, AsyncSandbox, AsyncTerminal, Client, Sandbox, Terminal


@pytest.mark.parametrize(
    ("blocking", "awaiting"), [(Client, AsyncClient), (Sandbox, AsyncSandbox), (Terminal, AsyncTerminal)]
)
def test_the_async_class_has_every_method_of_the_blocking_one(blocking, awaiting):
    assert [name for name in set(dir(blocking)) ^ set(dir(awaiting)) if not name.startswith("_")] == []
