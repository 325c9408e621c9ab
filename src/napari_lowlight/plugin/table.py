"""A read-only table that sorts numbers as numbers, and is never wider than its dock."""

from collections.abc import Mapping, Sequence
from html import escape

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from ..comparison.tables import Row, columns_of

_MOST_SHOWN, _MOST_VISIBLE = 5000, 6
_PADDING = 10


class Table(QTableWidget):
    """The first column takes the room that the others leave. `rows` also has the columns that do not show."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QHeaderView::section { padding: 1px; }")
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.horizontalHeader().setMinimumSectionSize(24)
        self.horizontalHeader().sortIndicatorChanged.connect(self.sortItems)  # rows keep their order until a click
        self.hide()

    def show_rows(self, rows: Sequence[Row], headings: Mapping[str, str] | None = None) -> None:
        """With `headings`, only those of its columns show that the rows have."""
        self.rows, columns = list(rows), columns_of(rows)
        headings = {
            name: text for name, text in (headings or {name: name for name in columns}).items() if name in columns
        }
        header, shown = self.horizontalHeader(), self.rows[:_MOST_SHOWN]
        self.setRowCount(0)
        self.setColumnCount(len(headings))
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setHorizontalHeaderLabels(list(headings.values()))
        self.setRowCount(len(shown))
        for column, (name, heading) in enumerate(headings.items()):
            items = [_Item(row.get(name, ""), line) for line, row in enumerate(shown)]
            for line, item in enumerate(items):
                self.setItem(line, column, item)
            texts = {*heading.splitlines(), *(line for item in items for line in item.text().splitlines())}
            is_name = not column or (all(isinstance(row.get(name), str) for row in shown) and name != "plane")
            header.setSectionResizeMode(
                column, QHeaderView.ResizeMode.Stretch if is_name else QHeaderView.ResizeMode.Fixed
            )
            if not is_name:
                self.setColumnWidth(column, max(map(self.fontMetrics().horizontalAdvance, texts)) + _PADDING)
        lines = 1 + any(isinstance(row.get(name), tuple) for row in shown for name in headings)
        self.setWordWrap(lines > 1)
        self.verticalHeader().setDefaultSectionSize(height := lines * self.fontMetrics().height() + _PADDING // 2)
        self.setFixedHeight(header.sizeHint().height() + height * min(len(shown), _MOST_VISIBLE) + _PADDING)
        self.setVisible(bool(shown))

    def row_at(self, line: int) -> Row:
        """Wherever sorting has put it."""
        return self.rows[self.item(line, 0).data(Qt.ItemDataRole.UserRole)]


class _Item(QTableWidgetItem):
    def __init__(self, value: object, line: int) -> None:
        super().__init__(_as_text(value))
        value = value[-1] if isinstance(value, tuple) else value
        self._key = (0, value, "") if isinstance(value, int | float) and value == value else (1, 0, str(value))
        self.setData(Qt.ItemDataRole.UserRole, line)
        self.setToolTip(f"<qt>{escape(str(value))}</qt>")

    def __lt__(self, other: "_Item") -> bool:
        return self._key < other._key


def _as_text(value: object) -> str:
    """Numbers take at most about six characters.

    >>> [_as_text(number) for number in (0.01234, 3.14159, 26.834, 1234.5, 5.3e7)]
    ['0.012', '3.14', '26.83', '1234', '5.3e+07']
    """
    if isinstance(value, tuple):  # before and after
        return "\n→ ".join(map(_as_text, value))
    if not isinstance(value, float):
        return str(value)
    size = abs(value)
    if size >= 1e6 or 0 < size < 1e-3:
        return f"{value:.2g}" if size > 1e-12 else "0"
    return f"{value:.{3 if size < 1 else 2 if size < 100 else 0}f}"
