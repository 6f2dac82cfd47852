"""The shop's tools. Who is asking comes from the application, never from the model."""

import csv
from decimal import Decimal
from pathlib import Path

from art import ToolContext, ToolError, tool

SHOP = Path(__file__).parent.parent


@tool(read_only=True, deterministic=False)
def order(number: int, context: ToolContext) -> dict[str, object]:
    """One of the customer's orders."""
    with (SHOP / "orders.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["id"] == str(number) and row["customer"] == context.context["customer"]:
                return {"item": row["item"], "total": Decimal(row["total"]), "status": row["status"]}
    raise ToolError(f"You have no order {number}.")


@tool(approval=True)
def refund(number: int, context: ToolContext) -> str:
    """Pay one of the customer's orders back."""
    total = context.call("order", number)["total"]
    try:
        # Creating the file is the payment, and can succeed only once for an order.
        with (SHOP / f"refund-{number}.txt").open("x", encoding="utf-8") as receipt:
            receipt.write(f"{total}\n")
    except FileExistsError:
        raise ToolError(f"Order {number} has been refunded already.") from None
    return f"Refunded ${total}."
