"""A program that embeds Skein. It asks through LiteLLM, and prints what that changed around it."""

import gc
import json
import logging
import os
import sys
import warnings

import anyio


def settings():
    flags = vars(sys.modules["litellm"]).items()
    loggers = map(logging.getLogger, ("", "LiteLLM", "mcp", "client", "httpx"))
    return {
        **{name: value for name, value in flags if isinstance(value, bool) and name[0] != "_"},
        **{logger.name: (logger.level, logger.disabled) for logger in loggers},
        "filters": [each for each in warnings.filters if "litellm" in str(each[3])],
        "blocked": [name for name, module in sys.modules.items() if module is None],
        "collector": gc.get_threshold(),
    }


async def ask(url):
    from skein_llm import Connection, connect
    from tests.llm.wire import tape

    model = connect(Connection("custom", "llama-3-8b", url, transport="litellm"))
    reply = await model.reply(tape(), lambda _: None)
    await model.aclose()
    return reply


def main(url, first):
    hosts = set()
    sys.addaudithook(lambda name, args: name == "socket.getaddrinfo" and hosts.add(args[0]))
    if first == "litellm":
        os.environ |= {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        import litellm
    variables, before = set(os.environ), settings() if first == "litellm" else {}
    reply = anyio.run(ask, url)
    import litellm
    from litellm.anthropic_beta_headers_manager import loaded_beta_headers_config

    after = settings()
    report = {
        "changed": [name for name in before if before[name] != after[name]],
        "variables": sorted(set(os.environ) - variables - {"TIKTOKEN_CACHE_DIR"}),  # LiteLLM's own
        "hosts": sorted(map(str, hosts - {"127.0.0.1", b"127.0.0.1"})),
        "has_header_table": loaded_beta_headers_config() is not None,
        "counts_tokens": litellm.token_counter(model="gpt-4o", text="one two") > 0,
        "reply": [reply.text, reply.usage.input, reply.usage.output],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
