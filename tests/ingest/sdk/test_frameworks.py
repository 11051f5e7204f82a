"""Real frameworks against a local provider, each in a process of its own under `turnprint run`."""

import sys

import pytest

from support.provider import Answer
from support.recorded import calls, of_kind, reply
from turnprint_schemas.stage_events import Stage


@pytest.fixture
def run(run_agent, provider, inbox):
    """Returns the line numbers that the source marks with `# here`, as call sites."""

    def run(source, python=sys.executable):
        model = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "x"}
        command = [python, "-m", "turnprint_infra", "run", "--"]
        run_agent(source, python=python, before=command, TURNPRINT_EXIT_TIMEOUT="60", **model, **inbox.environment)
        return [f"agent.py:{number}" for number, line in enumerate(source.split("\n"), 1) if "# here" in line]

    return run


def finished(inbox):
    return [stage for stage in of_kind(Stage, inbox) if stage.finished]


def assert_recorded(inbox, provider, sites):
    recorded = sorted(calls(inbox), key=lambda call: call.time)
    assert [reply(inbox, call) for call in recorded] == [
        f"Reply number {n + 1}." for n in range(len(provider.requests))
    ]
    assert [call.site for call in recorded] == sites


def test_litellm(run, inbox, provider):
    sites = run("""
        import asyncio, litellm
        request = {"model": "openai/gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
        litellm.completion(**request)  # here
        list(litellm.completion(**request, stream=True))  # here
        async def main():
            await litellm.acompletion(**request)  # here
            async for _ in await litellm.acompletion(**request, stream=True):  # here
                pass
        asyncio.run(main())
    """)
    assert_recorded(inbox, provider, sites)


def test_pydantic_ai_and_openai_agents(run, inbox, provider):
    sites = run("""
        import asyncio, agents, pydantic_ai, turnprint
        async def main():
            async with turnprint.task("typed"):
                agent = pydantic_ai.Agent("openai:gpt-4o")
                first = await agent.run("Hello")  # here
                async with agent.run_stream("More", message_history=first.all_messages()) as answer:  # here
                    await answer.get_output()
            async with turnprint.task("agents"):
                agent = agents.Agent(name="helper", model="gpt-4o")
                await agents.Runner.run(agent, "Hello")  # here
                answer = agents.Runner.run_streamed(agent, "Hello")  # here
                async for _ in answer.stream_events():
                    pass
        asyncio.run(main())
    """)
    assert_recorded(inbox, provider, sites)
    assert [call.task_id for call in calls(inbox)] == ["typed", "typed", "agents", "agents"]


def test_langchain(run, inbox, provider):
    sites = run("""
        import asyncio
        from langchain_openai import ChatOpenAI
        model = ChatOpenAI(model="gpt-4o")
        model.invoke("Hello")  # here
        list(model.stream("Hello"))  # here
        model.batch(["Hello", "Again"], {"max_concurrency": 1})  # here
        async def main():
            await model.ainvoke("Hello")  # here
        asyncio.run(main())
    """)
    assert_recorded(inbox, provider, [*sites[:3], *sites[2:]])


def test_langgraph_nodes_become_stages(run, inbox):
    run("""
        import asyncio, contextlib, turnprint
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        model = ChatOpenAI(model="gpt-4o")
        def answer(state):
            return {"messages": [model.invoke(state["messages"])]}
        async def answer_async(state):
            return {"messages": [await model.ainvoke(state["messages"])]}
        def fail(state):
            raise ValueError("no good")
        def graph(name=None, checkpointer=None, **nodes):
            built = StateGraph(MessagesState).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))
            return built.compile(checkpointer, name=name)
        hello = {"messages": [("user", "Hello")]}

        with turnprint.task("given"):
            graph("writing", draft=answer, review=answer).invoke(hello)
            model.invoke("After the graph")

        async def main():
            chat = graph(talk=answer_async)
            state = await chat.ainvoke(hello)
            await chat.ainvoke({"messages": [*state["messages"], ("user", "More")]})
            await model.ainvoke("After the graph")
        asyncio.run(main())

        thread = {"configurable": {"thread_id": "thread-7"}}
        graph(None, InMemorySaver(), approve=lambda state: interrupt("Sure?")).invoke(hello, thread)
        with contextlib.suppress(ValueError):
            graph(broken=fail).invoke(hello)
    """)
    draft, review, talk, talk_again, approve, broken = finished(inbox)
    assert (draft.task_id, draft.pipeline, draft.artifact, review.parent) == ("given", "writing", "Reply number 1.", "")
    assert talk.task_id == talk_again.task_id != broken.task_id
    assert (approve.task_id, approve.error) == ("thread-7", "")
    assert broken.error == "ValueError: no good"
    *inside, after = [(call.task_id, call.stage) for call in calls(inbox)]
    assert inside == [("given", "draft"), ("given", "review"), ("given", ""), *[(talk.task_id, "talk")] * 2]
    assert after[0].startswith("conversation-") and after[1] == ""


def test_crewai_tasks_become_stages(run, inbox, provider, crewai_python):
    provider.script += [Answer(f"Final Answer: {text}") for text in ("The facts.", "The essay.", "Alone.")]
    provider.script += [Answer("Not allowed", status=400) for _ in range(9)]
    sites = run(
        """
        import contextlib
        from crewai import LLM, Agent, Crew, Task
        llm = LLM(model="gpt-4o")
        def crew():
            writer = Agent(role="writer on {topic}", goal="Write", backstory="A writer", llm=llm, max_retry_limit=0)
            research = Task(name="research", description="Look up {topic}", expected_output="Facts", agent=writer)
            essay = Task(description="Write on {topic}", expected_output="An essay", agent=writer)
            return Crew(name="essays", agents=[writer], tasks=[research, essay])
        assert "The essay." in crew().kickoff({"topic": "bees"}).raw  # here
        llm.call("After the crew")
        with contextlib.suppress(Exception):
            crew().kickoff({"topic": "wasps"})
        """,
        crewai_python,
    )
    research, essay, failed = finished(inbox)
    assert (research.stage, essay.stage, research.pipeline) == ("research", "writer on {topic}", "essays")
    assert "The facts." in research.artifact
    assert research.task_id == essay.task_id != failed.task_id
    assert "Not allowed" in failed.error
    first, second, alone, *_ = calls(inbox)
    assert [(call.task_id, call.stage) for call in (first, second)] == [(s.task_id, s.stage) for s in (research, essay)]
    assert [first.site] == sites
    assert alone.task_id.startswith("conversation-") and alone.stage == ""
