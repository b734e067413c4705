"""A planner A merges the work of B and C, while D does something unrelated.

python examples/planner.py graph.json
autodebugger trace --fixture graph.json why decision
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from autodebugger.recorder import Agent, Recorder, Value, rule

FARES = {
    "rail": {"Lyon": {"price": 64, "hours": 2}, "Turin": {"price": 98, "hours": 6}},
    "air": {"Lyon": {"price": 140, "hours": 1}, "Turin": {"price": 85, "hours": 2}},
}


@rule
def cheapest(ports, budget):
    """The cheapest offer within the budget."""
    prices = {way: offer["price"] for way, offer in ports.items() if offer["price"] <= budget}
    return min(prices, key=prices.get, default=None)


def find_offer(worker: Agent, way: str) -> Value:
    city = worker.read("destination")
    fare = worker.tool(f"{way}_fares", {"to": city}, FARES[way][city.value])
    return worker.event("offer", {"way": way, "price": fare["price"]})


def count_chairs(worker: Agent) -> Value:
    stock = worker.tool("inventory", {"item": "chair"}, {"count": 14})
    return worker.write("chairs", stock["count"])


def main(path: str) -> None:
    with Recorder(path) as recorder, ThreadPoolExecutor() as pool:
        a = recorder.agent("A")
        request = a.event("request", {"to": "Lyon", "budget": 150})
        a.write("destination", request["to"])
        b = a.spawn("B", "find a train", uses=[request])
        c = a.spawn("C", "find a flight", uses=[request])
        d = a.spawn("D", "count the office's chairs")
        rail, air = pool.submit(find_offer, b, "rail"), pool.submit(find_offer, c, "air")
        chairs = pool.submit(count_chairs, d)

        offers = {"rail": rail.result(), "air": air.result()}
        merged = a.merge(offers)
        way = a.decide("way", offers, rule=cheapest, given={"budget": request.value["budget"]})
        a.event("answer", {"way": way, "price": merged[way.value]["price"]})
        chairs.result()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "graph.json")
