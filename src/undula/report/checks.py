# MOVED undula.report.checks undula.report.page
from undula.report.page import doubts_about as doubts_about
