from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import SingleRow


class StatedAges(SingleRow):
    """The ages of this hospital's labelled patients. Until stated, those of the public films."""

    __tablename__ = "stated_ages"

    youngest: Mapped[int] = mapped_column(default=1)
    oldest: Mapped[int] = mapped_column(default=5)
