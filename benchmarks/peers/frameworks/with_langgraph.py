"""LangGraph. Examples are earlier turns."""

from typing import TypedDict

from job import MAX_CALLS, QUERY_SCHEMA, calc
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI


def _create_model(job):
    return ChatOpenAI(model=job.model, base_url=job.url, api_key="none", **job.sampling)


def create_agent(job):
    from langchain.agents import create_agent

    graph = create_agent(_create_model(job), [calc], system_prompt=job.instruction)
    limit = {"recursion_limit": 2 * MAX_CALLS + 2}
    return lambda question: graph.invoke({"messages": [HumanMessage(question)]}, limit)["messages"][-1].content


def create_one_call(job):
    """A graph of two nodes: the model writes a query or a program, and its result is the answer."""
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        question: str
        query: str
        answer: str

    model = _create_model(job)
    constrained = model.with_structured_output(QUERY_SCHEMA | {"title": "sql"}, method="json_schema")

    def write_query(state):
        messages = [SystemMessage(job.instruction)]
        for example in job.find_nearest(state["question"]):
            messages += [HumanMessage(example.question), AIMessage(job.format_reply(example))]
        messages.append(HumanMessage(state["question"]))
        return constrained.invoke(messages) if job.database else {"query": model.invoke(messages).content}

    def run_query(state):
        return {"answer": (job.run_query if job.database else job.run_block)(state["query"])}

    graph = StateGraph(State).add_sequence([write_query, run_query]).add_edge(START, "write_query").compile()
    return lambda question: graph.invoke({"question": question})["answer"]
