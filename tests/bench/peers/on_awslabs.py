from awslabs.mcp_lambda_handler import MCPLambdaHandler

from tests.bench.peers import work

server = MCPLambdaHandler(name="peer")
for tool in work.TOOLS:
    server.tool()(tool)


def handler(event, context):
    work.admit(event)
    return server.handle_request(event, context)
