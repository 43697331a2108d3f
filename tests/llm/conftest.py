import pytest

from skein_llm import Connection
from skein_llm.model import ProviderModel
from tests.llm.wire import KEY, Server


@pytest.fixture(params=["direct", "litellm"])
def transport(request):
    return request.param


@pytest.fixture
def serve():
    servers = []

    def start(*answers):
        servers.append(Server(*answers))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
async def model_at():
    """Makes models that try three times, without waiting."""
    models = []

    def make(url, transport, provider="custom", model="mock", idle=10, api_key=KEY, **more):
        connection = Connection(provider, model, url, api_key, transport, **more)
        models.append(ProviderModel(connection, waits=(0, 0), idle_timeout=idle))
        return models[-1]

    yield make
    for model in models:
        await model.aclose()
