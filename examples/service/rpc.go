package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/examples/service/orderspb"
	"github.com/weir/weir/otelmetrics/grpcmetrics"
)

type rpc struct {
	orderspb.UnimplementedOrdersServer
	orders *store
}

func newRPC(orders *store) *grpc.Server {
	server := grpc.NewServer(grpc.StatsHandler(grpcmetrics.ServerHandler()))
	orderspb.RegisterOrdersServer(server, rpc{orders: orders})
	return server
}

func (s rpc) GetOrder(ctx context.Context, request *orderspb.GetOrderRequest) (*orderspb.Order, error) {
	switch o, err := s.orders.get(ctx, request.GetId()); {
	case err == nil:
		return &orderspb.Order{Id: o.ID, Item: o.Item, Cents: o.Cents}, nil
	case errors.Is(err, sql.ErrNoRows):
		return nil, status.Error(codes.NotFound, "no such order")
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	default:
		slog.ErrorContext(ctx, "the database failed", "error", err)
		return nil, status.Error(codes.Internal, "try again later")
	}
}
