"""300 tools of the kind that servers generated from a web API have."""

THINGS = {
    "github": "issue pull_request branch release workflow_run gist label milestone tag webhook",
    "tracker": "ticket sprint board epic worklog component version filter attachment comment",
    "billing": "invoice customer subscription refund coupon payout dispute price tax_rate quote",
    "cloud": "bucket instance volume snapshot firewall_rule dns_record cluster queue image role",
    "chat": "channel message reaction reminder bookmark user_group canvas emoji pin thread",
}
VERBS = ("get", "list", "create", "update", "delete", "search")


def tools_of(server, suffix=""):
    return [_tool(verb, thing, suffix) for thing in THINGS[server].split() for verb in VERBS]


def _tool(verb, thing, suffix):
    words = thing.replace("_", " ")
    properties = {
        f"{thing}_id": {"type": "string", "description": f"The identifier of the {words}."},
        "fields": {"type": "array", "items": {"type": "string"}, "description": "What to return."},
    }
    return {
        "name": f"{verb}_{thing}{suffix}",
        "description": f"{verb.title()} a {words} of the account that the token belongs to.",
        "inputSchema": {"type": "object", "properties": properties},
    }
