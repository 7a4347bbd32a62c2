package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/twinmq/twinmq/internal/adminapi"
)

func newClusterCommand(s *server) *cobra.Command {
	return newFamily(s, "cluster", "Show and change the nodes of a broker group", "  twinmq cluster status", action{
		use: "status", short: "Show the nodes, their health, and totals",
		long: "Show the nodes, their health, and totals. The exit status is 1 if a node refuses messages.",
		example: `  twinmq cluster status
  twinmq cluster status --server mq1:9880 --output json`,
		run: showCluster,
	}, action{
		use: "transfer [NODE]", short: "Have another node lead the group",
		long:    "Have that node lead the group, or else the one that is furthest on. No request is left unanswered.",
		example: `  twinmq cluster transfer 2`,
		run:     transferLead,
	}, action{
		use: "remove NODE", short: "Take a node out of the group", destroys: true,
		long:    "Take a node out of the group. If it runs it stops, and its data directory is of no more use.",
		example: `  twinmq cluster remove 3`,
		run:     removeNode,
	})
}

func namedNode(arguments []string) (named adminapi.NodeName, err error) {
	if len(arguments) > 0 {
		if named.Node, err = atLeast[int32](1)(arguments[0]); err != nil {
			err = fmt.Errorf("NODE %q: %w", arguments[0], err)
		}
	}
	return named, err
}

func transferLead(a *admin, arguments []string) error {
	named, err := namedNode(arguments)
	if err == nil {
		_, err = adminapi.TransferLead.Call(a.ctx, a.api, named)
	}
	if err != nil {
		return err
	}
	return a.done(named, "the lead has been transferred")
}

func removeNode(a *admin, arguments []string) error {
	named, err := namedNode(arguments)
	if err == nil {
		err = a.confirm("remove node %d from its group", named.Node)
	}
	if err == nil {
		_, err = adminapi.RemoveNode.Call(a.ctx, a.api, adminapi.Removal(named))
	}
	if err != nil {
		return err
	}
	return a.done(named, "removed node %d", named.Node)
}

var nodeLayout = layout[adminapi.Node]{"NODE BROKER ROLE LAG STATE UPTIME FLUSH DISK KAFKA NAMESRV ROCKETMQ", func(node adminapi.Node) []any {
	state := "ready"
	if node.Problem != "" {
		state = "refusing"
	}
	return []any{
		node.ID, node.BrokerName, node.Role, node.Lag, state, fromNow(node.StartedAt), node.Flush, fmt.Sprintf("%.0f%%", 100*node.DiskUse),
		node.Listeners.Kafka, node.Listeners.Namesrv, node.Listeners.Broker,
	}
}}

func showCluster(a *admin, _ []string) error {
	cluster, err := adminapi.GetCluster.Call(a.ctx, a.api, adminapi.Empty{})
	if err != nil {
		return err
	}
	if a.asJSON() {
		err = a.printJSON(cluster)
	} else {
		var totals table
		totals.add("Cluster", fmt.Sprintf("%s (%s)", cluster.Name, cluster.ID))
		totals.add("Topics", fmt.Sprintf("%d, with %s", cluster.Topics, counted(cluster.Partitions, "partition")))
		totals.add("Groups", cluster.Groups)
		totals.add("Timers", cluster.Timers)
		totals.add("Half messages", fmt.Sprintf("%d, of which %d parked", cluster.Halves, cluster.ParkedHalves))
		totals.add("Messages/s", fmt.Sprintf("%.1f in, %.1f out", cluster.MessagesInPerSecond, cluster.MessagesOutPerSecond))
		err = a.printTables(&totals, nodeLayout.table(cluster.Nodes))
	}
	var unhealthy error
	for _, node := range cluster.Nodes {
		if node.Problem != "" {
			unhealthy = fmt.Errorf("node %d refuses messages: %s; see its log", node.ID, node.Problem)
		}
	}
	return cmp.Or(unhealthy, err)
}
