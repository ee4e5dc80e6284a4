import { startCommands } from "./commands.js";
import { startDrawing } from "./drawing.js";
import { startEditing } from "./editing.js";
import { startLoading } from "./loading.js";
import { warn } from "./page.js";
import { startPanels } from "./panels.js";
import { startPlate } from "./plate.js";
import { startPlayer } from "./player.js";
import { startRecordings } from "./recordings.js";
import { redrawStage, startStage } from "./stage.js";
import { startSupply } from "./supply.js";
import { startTimeline } from "./timeline.js";

// The supply is first, so that it has dropped the last recording's frames before others react.
startSupply(redrawStage);
startLoading();
startStage();
startTimeline();
startPlayer();
startDrawing();
startEditing();
startPanels();
startPlate();
startCommands();
startRecordings().catch(warn);
