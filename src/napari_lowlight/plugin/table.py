"""A read-only table that sorts numbers as numbers."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QTableWidget, QTableWidgetItem

from ..comparison.tables import Row, columns_of

_MOST_SHOWN = 5000


class Table(QTableWidget):
    def __init__(self, height: int) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(22)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setMaximumSectionSize(150)
        self.horizontalHeader().setSortIndicatorShown(True)
        self.horizontalHeader().sortIndicatorChanged.connect(self.sortItems)  # rows keep their order until a click
        self.setWordWrap(False)
        self.setFixedHeight(height)

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.rows, columns = list(rows), columns_of(rows)
        self.setRowCount(0)
        self.setColumnCount(len(columns))
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setHorizontalHeaderLabels(columns)
        self.setRowCount(min(len(rows), _MOST_SHOWN))
        for line, row in enumerate(rows[:_MOST_SHOWN]):
            for column, name in enumerate(columns):
                value, item = row.get(name, ""), QTableWidgetItem()
                item.setData(Qt.ItemDataRole.DisplayRole, _shown(value))
                self.setItem(line, column, item)
        self.resizeColumnsToContents()


def _shown(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(f"{number:g}" for number in value)
    return round(value, 3) if isinstance(value, float) else value
