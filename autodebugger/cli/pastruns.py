from autodebugger.jobs.pastruns import note_repo as note_repo
from autodebugger.jobs.pastruns import store_of as store_of
