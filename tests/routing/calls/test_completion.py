import pytest

from tests.support import ERAS, RpcError, failure

PROMPT = {"type": "ref/prompt", "name": "docs__review"}
TEMPLATE = {"type": "ref/resource", "uri": "memo://docs__notes/{code}"}


async def complete(client, ref, **more):
    asked = {"ref": ref, "argument": {"name": "code", "value": "py"}, **more}
    return (await client.request("completion/complete", asked))["completion"]["values"]


@pytest.fixture(params=ERAS)
async def docs(request, upstream):
    docs = await upstream(request.param)
    docs.prompt("review", required=["code"])
    docs.template("memo://notes/{code}")
    return docs


@pytest.mark.parametrize(
    ("ref", "own"), [(PROMPT, {"name": "review"}), (TEMPLATE, {"uri": "memo://notes/{code}"})]
)
async def test_a_completion_goes_to_the_owner_alone(upstream, serve, docs, ref, own):
    other = await upstream()
    client = await (await serve({"other": other, "docs": docs})).connect()

    assert await complete(client, ref, context={"arguments": {"a": "b"}}) == ["python"]

    [call] = docs.calls("completion/complete")
    assert call.params["ref"] == ref | own
    assert call.params["context"] == {"arguments": {"a": "b"}}
    assert other.count("completion/complete") == 0


async def test_an_owner_without_completions_gives_an_empty_answer(serve, docs):
    del docs.capabilities["completions"]

    assert await complete(await (await serve({"docs": docs})).connect(), PROMPT) == []


async def test_an_owner_that_does_not_know_the_method_gives_an_empty_answer(serve, docs):
    docs.on("completion/complete", RpcError(-32601, "Method not found"))

    assert await complete(await (await serve({"docs": docs})).connect(), PROMPT) == []


async def test_the_first_revision_completes_without_a_capability_for_it(upstream, serve):
    docs = await upstream("2024-11-05", capabilities={"prompts": {}})
    docs.prompt("review", required=["code"])
    docs.on("completion/complete", {"completion": {"values": ["python"]}})

    assert await complete(await (await serve({"docs": docs})).connect(), PROMPT) == ["python"]


@pytest.mark.parametrize("ref", [{**PROMPT, "name": "other__review"}, {"type": "ref/x"}, "docs"])
async def test_an_unknown_reference_is_invalid_params(serve, docs, ref):
    client = await (await serve({"docs": docs})).connect()

    assert (await failure(complete(client, ref))).code == -32602
