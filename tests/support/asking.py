"""One short call of a `Provider`, through litellm."""

from coalmine.collectors.model_calls import ModelRequest
from coalmine.monitor.project.models import Models


def ask(provider, model, models=None, **settings):
    return (models or Models())(
        ModelRequest(model, [{"role": "user", "content": "hi"}], provider.url, "fake", **settings)
    )
