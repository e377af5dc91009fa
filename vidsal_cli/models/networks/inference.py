"""A network as the back ends call it."""

from torch import Tensor, nn

from vidsal_cli.models.networks.layers import Network


class Inference(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor, flows: Tensor | None = None) -> tuple[Tensor, ...]:
        """Map (N, H, W, 3) uint8 RGB and (N, 160, 160, 2) flow to the logits, the flow image and each side map."""
        flow_arguments = () if flows is None else (flows.permute(0, 3, 1, 2),)
        logits, side_maps, flow_image, _ = self.network(frames.permute(0, 3, 1, 2) / 255, *flow_arguments)
        return logits, flow_image, *side_maps
