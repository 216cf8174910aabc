// Command mcpclient lists the tools of the MCP server at a URL, and calls those that are named.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: os.Args[1]}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print("sees:")
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(" ", tool.Name)
	}
	fmt.Println()
	for _, name := range os.Args[2:] {
		if result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name}); err != nil {
			fmt.Println(name, "fails:", err)
		} else {
			fmt.Println(name, "says:", result.Content[0].(*mcp.TextContent).Text)
		}
	}
	fmt.Println("closed:", session.Close())
}
