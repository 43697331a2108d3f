"""Before work starts, the journal is told the model, the options and the tools as they are now."""

from functools import partial

from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal.codec import map_text
from skein_core.rules.wording import reworded
from skein_core.state import user_check
from skein_runtime.engine import Engine
from skein_runtime.tools import bash, delegate, fetch, patch
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.find import GREP, LIST
from skein_runtime.tools.read import READ
from skein_runtime.tools.tool import Tool
from skein_runtime.tools.write import APPEND, WRITE


async def configure(engine: Engine) -> None:
    driver, workspace, options = engine.driver, engine.workspace, engine.options
    info = await driver.model.info()
    workspace.secrets.add([info.key] if info.key else [])
    workspace.shell.key_in_use = info.key
    _grant_budget(engine)
    await engine.setup.load(driver.user.approve if driver.user else None)
    _start_hooks(engine)
    model = e.Configured(info.provider, info.name, info.window, info.sees_images)
    record_choices(
        engine, replace(model, max_turns=options.max_turns, cost_limit=engine.cost_limit)
    )
    if engine.state.thread is None:
        engine.append(e.LaidOut())
    if info.warning:
        engine.warn_once(info.warning)

    only_reads = engine.role.only_reads
    loaded = await engine.extensions.load(None if only_reads else engine.setup.server_files)
    engine.append(*engine.setup.new_warnings(), *loaded.warnings)
    tools = [*_tools(engine), *loaded.tools]
    offered = [tool for tool in tools if options.offers(tool.spec.name)]
    if EDIT in offered and patch.suits(info.name) and patch.NAME not in _names(tools):
        offered[offered.index(EDIT)] = patch.APPLY_PATCH
    driver.actions.tools = {tool.spec.name: tool for tool in (*tools, *offered)}
    specs = [tool.spec for tool in offered]
    if worded := reworded(engine.state, specs, loaded.instructions, only_reads):
        engine.append(worded)


def record_choices(engine: Engine, config: e.Configured | None = None) -> None:
    """`config` has the model and the budgets. Without it, those stay as they are recorded."""
    known, choices, options = engine.state.config, engine.choices, engine.options
    project = engine.setup.check
    config = replace(
        config or known,
        check=choices.check,
        check_always=not choices.in_dialogue,
        dialogue_check=None if choices.in_dialogue else engine.dialogue_check,
        default_check=engine.default_check,
        report=project.report,
        allow_old_failures=options.allow_old_failures
        or (choices.check is None and project.allow_old_failures),
        require_tested=options.require_tested,
        deep=options.deep,
        proof="trials" if options.trials else "journal",
        protect=tuple(dict.fromkeys([*choices.protect, *engine.setup.protect])),
        strict=options.strict,
        mode=engine.workspace.permissions.mode,
        trusted=engine.setup.trusted,
        model_chosen=choices.model_name,
        name=known.name,
    )
    check = user_check(config, changes_files=True)
    engine.driver.actions.checker.remember(check.command if check else "")
    config = map_text(config, engine.workspace.secrets.mask)
    if replace(config, seq=known.seq, at=known.at) != known:
        engine.append(config)


def _grant_budget(engine: Engine) -> None:
    """Going on from a unit that the budget stopped grants the budget again."""
    limit, cost = engine.cost_limit, engine.state.cost
    is_due = limit is None or (engine.unfinished and cost >= limit)
    if is_due and engine.options.max_cost is not None:
        engine.cost_limit = cost + engine.options.max_cost


def _start_hooks(engine: Engine) -> None:
    driver = engine.driver
    if engine.setup.runs_commands and not driver.actions.automation:
        from skein_runtime.project.automation import Automation  # launch does without it

        driver.actions.automation = Automation(
            engine.setup,
            engine.workspace,
            driver.journal,
            engine.append,
            driver.live.saving,
            engine.role.skipped_hooks,
        )


def _tools(engine: Engine) -> list[Tool]:
    options, ask = engine.options, engine.role.delegate
    shell = bash.IN_A_SANDBOX if options.sandbox else bash.BASH
    tools = [READ, LIST, GREP, shell, EDIT, WRITE, APPEND, *options.tools]
    if options.network or not options.sandbox:
        tools.append(engine.driver.actions.tools.get(fetch.NAME) or fetch.tool())  # has a cache
    if ask:
        tools.append(delegate.tool(partial(ask, engine)))
    return tools


def _names(tools: list[Tool]) -> set[str]:
    return {tool.spec.name for tool in tools}
