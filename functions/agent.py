from shiftdesk.employee.agent.handler import handle, preload
from shiftdesk.entry import deployed_backend, entry_point

# Lambda gives a function its full CPU while it starts.
preload(deployed_backend())
handler = entry_point(handle)
