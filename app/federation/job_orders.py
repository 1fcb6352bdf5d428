"""What the hub asks of its own worker."""

from pydantic import BaseModel

from app.federation.messages import DeliveredUpdate
from app.federation.recipe import Recipe, Strategy


class PreparationOrder(BaseModel):
    recipe: Recipe


class AggregationOrder(BaseModel):
    round_number: int
    base: str
    updates: list[DeliveredUpdate]
    strategy: Strategy
