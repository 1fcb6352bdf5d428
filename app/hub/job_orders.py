"""What the hub asks of its own worker."""

from pydantic import BaseModel

from app.protocol.messages import DeliveredUpdate
from app.protocol.recipe import Recipe, Strategy


class PreparationOrder(BaseModel):
    recipe: Recipe


class AggregationOrder(BaseModel):
    round_number: int
    base: str
    updates: list[DeliveredUpdate]
    strategy: Strategy
